#include "analysis/redact.h"

#include <fmt/format.h>

#include "model/hash.h"
#include "model/strings.h"

namespace lsxpu {
namespace {

// Keeps the length and the dashes.
std::string Scramble(std::string_view original, unsigned radix) {
  std::string result(original);
  uint64_t state = StableHash(Lower(original));
  for (char& c : result) {
    state = StableHash(std::to_string(state));
    if (c != '-') c = "0123456789abcdef"[state % radix];
  }
  return result;
}

class Redactor {
 public:
  explicit Redactor(const v1::Host& host)
      : host_name_(host.name()),
        host_stand_in_(fmt::format("host-{:012x}", StableHash(host.name()) >> 16U)) {
    for (const v1::Device& device : host.devices()) {
      if (device.uuid().size() > 4) uuids_.push_back(Lower(device.uuid().substr(4)));
    }
  }

  void Visit(google::protobuf::Message& message) const {
    using google::protobuf::FieldDescriptor;
    const auto* reflection = message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection->ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      if (field->message_type() != nullptr && field->is_repeated() && !field->is_map()) {
        for (int i = 0; i < reflection->FieldSize(message, field); ++i) {
          Visit(*reflection->MutableRepeatedMessage(&message, field, i));
        }
      } else if (field->type() == FieldDescriptor::TYPE_STRING && !field->is_repeated()) {
        reflection->SetString(&message, field,
                              StandIn(*field, reflection->GetString(message, field)));
      }
    }
  }

 private:
  std::string StandIn(const google::protobuf::FieldDescriptor& field,
                      const std::string& text) const {
    const std::string_view name = field.name();
    if (name == "host" || field.full_name() == "lsxpu.v1.Host.name") return host_stand_in_;
    if (name == "serial") return Scramble(text, 10);
    if (name == "boot_id") return Scramble(text, 16);
    // Messages and paths may cite the host. Elsewhere a host called "cuda" is a coincidence.
    const bool prose = name == "message" || name == "state_reason" || name.ends_with("_source");
    return ReplaceUuids(prose ? ReplaceHostName(text) : text);
  }

  std::string ReplaceHostName(std::string text) const {
    const auto joins = [&](size_t at) {
      return at < text.size() && (IsLetter(text[at]) || IsDigit(text[at]));
    };
    for (size_t at = text.find(host_name_); at != std::string::npos;
         at = text.find(host_name_, at + 1)) {
      if (joins(at - 1) || joins(at + host_name_.size())) continue;
      text.replace(at, host_name_.size(), host_stand_in_);
      at += host_stand_in_.size() - 1;
    }
    return text;
  }

  // A mask may hold just the start of a UUID, which becomes the start of its stand-in.
  std::string ReplaceUuids(std::string text) const {
    const std::string lower = Lower(text);
    for (size_t at = 4; at < lower.size(); ++at) {
      if (lower.compare(at - 4, 4, "gpu-") != 0 && lower.compare(at - 4, 4, "mig-") != 0) continue;
      const std::string digits =
          lower.substr(at, lower.find_first_not_of("0123456789abcdef-", at) - at);
      std::string whole = digits;
      for (const std::string& uuid : uuids_) {
        if (whole == digits && uuid.starts_with(digits)) whole = uuid;
      }
      text.replace(at, digits.size(), Scramble(whole, 16), 0, digits.size());
    }
    return text;
  }

  std::string host_name_;
  std::string host_stand_in_;
  std::vector<std::string> uuids_;
};

}  // namespace

void Redact(v1::Host& host) {
  // What a newer release added may be an identifier too.
  host.DiscardUnknownFields();
  Redactor(host).Visit(host);
}

}  // namespace lsxpu
