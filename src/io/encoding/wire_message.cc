#include "io/encoding/wire_message.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>

namespace lsxpu {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

uint32_t TagOf(const SchemaField& field, WireType type) { return field.number << 3U | type; }

const uint8_t* AsOctets(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

uint64_t TakeVarint(std::string_view& bytes) {
  uint64_t number = 0;
  for (unsigned shift = 0; !bytes.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return number;
}

void AppendTagged(uint32_t tag, uint64_t number, std::string& out) {
  std::array<uint8_t, 16> octets{};
  uint8_t* end = CodedOutputStream::WriteVarint32ToArray(tag, octets.data());
  end = (tag & 7U) == kFixed64 ? CodedOutputStream::WriteLittleEndian64ToArray(number, end)
                               : CodedOutputStream::WriteVarint64ToArray(number, end);
  out.append(reinterpret_cast<const char*>(octets.data()),
             static_cast<size_t>(end - octets.data()));
}

}  // namespace

WireType WireTypeOf(const SchemaField& field) {
  using Type = SchemaField::Type;
  if (field.type == Type::kText || field.message != nullptr) return kLength;
  return field.type == Type::kDouble || field.type == Type::kIdentifier ? kFixed64 : kVarint;
}

WireMessage::WireMessage(std::string_view bytes) {
  // A value takes two bytes or more, and a device has about a hundred.
  values_.reserve(std::min<size_t>(bytes.size() / 2, 160));
  while (!bytes.empty()) {
    const auto tag = static_cast<uint32_t>(TakeVarint(bytes));
    const uint32_t type = tag & 7U;
    // Any other type is among a newer writer's fields, which come last.
    if (type != kVarint && type != kLength && (type != kFixed64 || bytes.size() < sizeof(uint64_t)))
      break;
    WireValue& value = values_.emplace_back();
    value.tag = tag;
    if (type == kFixed64) {
      CodedInputStream::ReadLittleEndian64FromArray(AsOctets(bytes), &value.number);
      bytes.remove_prefix(sizeof value.number);
    } else {
      value.number = TakeVarint(bytes);
    }
    if (type == kLength) {
      value.bytes = bytes.substr(0, value.number);
      bytes.remove_prefix(value.bytes.size());
    }
  }
  if (!std::ranges::is_sorted(values_, {}, &WireValue::tag))
    std::ranges::stable_sort(values_, {}, &WireValue::tag);
  for (uint32_t position = 0; position < values_.size(); ++position) {
    const size_t last = std::min<size_t>(values_[position].tag >> 3U, before_.size() - 1);
    while (indexed_ <= last) before_[indexed_++] = position;
  }
}

std::span<const WireValue> WireMessage::ValuesOf(const SchemaField& field) const {
  if (field.number >= indexed_ && indexed_ < before_.size()) return {};
  auto first = values_.begin() + before_[std::min(field.number, indexed_ - 1)];
  if (first->tag >> 3U > field.number) return {};
  const uint32_t tag = TagOf(field, field.repeated ? kLength : WireTypeOf(field));
  while (first != values_.end() && first->tag < tag) ++first;
  auto last = first;
  while (last != values_.end() && last->tag == tag) ++last;
  return {first, last};
}

WireValue WireMessage::ValueOf(const SchemaField& field) const {
  const auto values = ValuesOf(field);
  return values.empty() ? WireValue() : values.back();
}

std::vector<WireValue> Unpacked(const WireValue& list) {
  std::vector<WireValue> values;
  for (std::string_view rest = list.bytes; !rest.empty();)
    values.push_back({.number = TakeVarint(rest)});
  return values;
}

void AppendWireValue(const SchemaField& field, uint64_t number, std::string& out) {
  AppendTagged(TagOf(field, WireTypeOf(field)), number, out);
}

void AppendWireValue(const SchemaField& field, std::string_view bytes, std::string& out) {
  AppendTagged(TagOf(field, kLength), bytes.size(), out);
  out += bytes;
}

}  // namespace lsxpu
