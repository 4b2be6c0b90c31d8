// Protobuf's wire format, field by field.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/encoding/schema.h"

namespace lsxpu {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLength = 2, kFixed32 = 5 };

WireType WireTypeOf(const SchemaField& field);

struct WireValue {
  uint32_t tag = 0;
  uint64_t number = 0;
  std::string_view bytes;
};

// The fields of a message that protobuf has serialised. The bytes must outlive it.
class WireMessage {
 public:
  explicit WireMessage(std::string_view bytes);

  std::span<const WireValue> ValuesOf(const SchemaField& field) const;
  // Zero or empty if it has none.
  WireValue ValueOf(const SchemaField& field) const;

 private:
  std::vector<WireValue> values_;
  // For each of the low field numbers, how many values come before its own.
  std::array<uint32_t, 256> before_;
  uint32_t indexed_ = 0;
};

// The numbers in the one value of a list of them.
std::vector<WireValue> Unpacked(const WireValue& list);

void AppendWireValue(const SchemaField& field, uint64_t number, std::string& out);
void AppendWireValue(const SchemaField& field, std::string_view bytes, std::string& out);

}  // namespace lsxpu
