#include "io/json_reader.h"

#include <bitset>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "io/enum_names.h"
#include "model/error.h"
#include "model/printable.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Fills a message as nlohmann's parser reports each token, with no tree in between.
class MessageBuilder {
 public:
  explicit MessageBuilder(Message& root) : root_(root) { frames_.reserve(8); }

  const std::optional<std::string>& newer() const { return newer_; }

  // NOLINTBEGIN(readability-identifier-naming): nlohmann's SAX interface chose the names.
  bool null() const {
    if (!Skipping() && (Top().in_list || Top().is_map)) Refuse();
    return true;
  }

  bool boolean(bool value) {
    if (Skipping()) return true;
    if (Target().cpp_type() != FieldDescriptor::CPPTYPE_BOOL) Refuse();
    Top().reflection->SetBool(Top().message, Top().field, value);
    return true;
  }

  bool number_unsigned(uint64_t value) {
    if (!Skipping()) SetInteger(value);
    return true;
  }

  bool number_integer(int64_t value) { return number_float(static_cast<double>(value), ""); }

  // jq writes large integers with an exponent.
  bool number_float(double value, const std::string& /*text*/) {
    if (Skipping()) return true;
    if (!std::isfinite(value)) Refuse();
    if (Target().cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
      Top().reflection->SetDouble(Top().message, Top().field, value);
    } else if (value >= 0 && value < 0x1p64 && value == std::floor(value)) {
      SetInteger(static_cast<uint64_t>(value));
    } else {
      Refuse();
    }
    return true;
  }

  bool string(std::string& value) {
    if (Skipping()) return true;
    const FieldDescriptor& field = Target();
    const Frame& top = Top();
    if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      top.in_list ? top.reflection->AddString(top.message, &field, value)
                  : top.reflection->SetString(top.message, &field, value);
    } else if (field.cpp_type() == FieldDescriptor::CPPTYPE_ENUM) {
      const auto* known = FindEnumValue(*field.enum_type(), value);
      // Kept as "unspecified": an absent field would look like one that was not read.
      SetEnum(known != nullptr ? known->number() : 0);
      if (known == nullptr) NoteNewer(std::string(field.name()) + " " + Quoted(value));
    } else {
      SetQuotedNumber(value);
    }
    return true;
  }

  bool binary(nlohmann::json::binary_t& /*value*/) const { Refuse(); }

  bool start_object(size_t /*size*/) {
    if (frames_.empty()) {
      Push(root_);
    } else if (Skipping()) {
      ++skipped_depth_;
    } else if (Top().field->is_map()) {
      frames_.push_back({.is_map = true});
    } else {
      // Our messages hold others only in lists.
      if (Target().message_type() == nullptr || !Top().in_list) Refuse();
      Push(*Top().reflection->AddMessage(Top().message, Top().field));
    }
    return true;
  }

  bool key(std::string& name) {
    if (skipped_depth_ == 0) Top().is_map ? StartEntry(name) : StartField(name);
    return true;
  }

  bool end_object() {
    if (skipped_depth_ > 0) {
      --skipped_depth_;
    } else {
      frames_.pop_back();
    }
    return true;
  }

  bool start_array(size_t /*size*/) {
    if (Skipping()) {
      ++skipped_depth_;
      return true;
    }
    Frame& top = Top();
    if (!top.field->is_repeated() || top.field->is_map() || top.in_list) Refuse();
    top.in_list = true;
    return true;
  }

  bool end_array() {
    if (skipped_depth_ > 0) {
      --skipped_depth_;
    } else {
      Top().in_list = false;
    }
    return true;
  }

  static bool parse_error(size_t /*position*/, const std::string& /*token*/,
                          const std::exception& error) {
    // What follows nlohmann's own id and position.
    std::string_view what = error.what();
    what.remove_prefix(Contains(what, " - ") ? what.find(" - ") + 3 : 0);
    throw Error("not valid JSON: " + Shorten(Printable(what), 160));
  }
  // NOLINTEND(readability-identifier-naming)

 private:
  struct Frame {
    Message* message = nullptr;
    const google::protobuf::Reflection* reflection = nullptr;
    const google::protobuf::Descriptor* descriptor = nullptr;
    // What the next value is for. Null while it is to be passed over.
    const FieldDescriptor* field = nullptr;
    bool in_list = false;
    // Then `message` is the map's latest entry.
    bool is_map = false;
    int next = 0;
    std::bitset<256> seen;
  };

  Frame& Top() { return frames_.back(); }
  const Frame& Top() const { return frames_.back(); }
  const Frame& Below() const { return frames_[frames_.size() - 2]; }

  bool Skipping() const {
    if (frames_.empty()) throw Error("a JSON object was expected");
    return skipped_depth_ > 0 || Top().field == nullptr;
  }

  [[noreturn]] void Refuse() const {
    throw Error(Quoted((Top().is_map ? Below() : Top()).field->name()) +
                " has a value of the wrong type or range");
  }

  // The field that a single value goes to.
  const FieldDescriptor& Target() const {
    if (Top().field->is_repeated() != Top().in_list) Refuse();
    return *Top().field;
  }

  void Push(Message& message) {
    frames_.push_back({.message = &message,
                       .reflection = message.GetReflection(),
                       .descriptor = message.GetDescriptor()});
  }

  void StartEntry(const std::string& name) {
    const Frame& owner = Below();
    Frame& top = Top();
    top.message = owner.reflection->AddMessage(owner.message, owner.field);
    top.reflection = top.message->GetReflection();
    top.reflection->SetString(top.message, owner.field->message_type()->map_key(), name);
    top.field = owner.field->message_type()->map_value();
  }

  void StartField(const std::string& name) {
    Frame& top = Top();
    top.field = FindField(top, name);
    if (top.field == nullptr) {
      NoteNewer("the field " + Quoted(name));
      return;
    }
    const auto index = static_cast<size_t>(top.field->index());
    if (top.seen.test(index)) throw Error(Quoted(name) + " is given twice");
    top.seen.set(index);
    top.next = top.field->index() + 1;
  }

  // Fields mostly come in the order of their declaration, which saves hashing the name.
  static const FieldDescriptor* FindField(const Frame& frame, const std::string& name) {
    constexpr int kLookAhead = 8;
    const auto& descriptor = *frame.descriptor;
    for (int i = frame.next; i < std::min(frame.next + kLookAhead, descriptor.field_count()); ++i) {
      if (descriptor.field(i)->name() == name) return descriptor.field(i);
    }
    const FieldDescriptor* field = descriptor.FindFieldByName(name);
    return field != nullptr ? field : descriptor.FindFieldByCamelcaseName(name);
  }

  void NoteNewer(const std::string& what) {
    if (!newer_) newer_ = what;
  }

  void SetEnum(int number) {
    const Frame& top = Top();
    top.in_list ? top.reflection->AddEnumValue(top.message, top.field, number)
                : top.reflection->SetEnumValue(top.message, top.field, number);
  }

  void SetInteger(uint64_t value) {
    const FieldDescriptor::CppType type = Target().cpp_type();
    const Frame& top = Top();
    if (type == FieldDescriptor::CPPTYPE_UINT64) {
      top.reflection->SetUInt64(top.message, top.field, value);
    } else if (type == FieldDescriptor::CPPTYPE_UINT32 && value <= UINT32_MAX) {
      top.reflection->SetUInt32(top.message, top.field, static_cast<uint32_t>(value));
    } else if (type == FieldDescriptor::CPPTYPE_DOUBLE) {
      top.reflection->SetDouble(top.message, top.field, static_cast<double>(value));
    } else if (type == FieldDescriptor::CPPTYPE_ENUM && value <= INT32_MAX) {
      SetEnum(static_cast<int>(value));
    } else {
      Refuse();
    }
  }

  // ProtoJSON quotes 64-bit numbers, and allows it for any.
  void SetQuotedNumber(const std::string& text) {
    if (const auto integer = ParseInteger<uint64_t>(text)) {
      SetInteger(*integer);
      return;
    }
    double number = 0;
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || stop != text.data() + text.size()) Refuse();
    number_float(number, text);
  }

  Message& root_;
  std::vector<Frame> frames_;
  size_t skipped_depth_ = 0;
  std::optional<std::string> newer_;
};

}  // namespace

std::optional<std::string> ParseOwnJson(std::string_view text, Message& message) {
  MessageBuilder builder(message);
  nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &builder);
  return builder.newer();
}

}  // namespace lsxpu
