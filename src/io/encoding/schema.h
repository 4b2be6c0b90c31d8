// The layout of each message, which the build makes from the .proto files. JSON is turned from and
// into protobuf's wire format with these tables, since protobuf's own descriptors take longer to
// build than all the rest of a run.
#pragma once

#include <google/protobuf/message.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace lsxpu {

struct EnumWord {
  int number;
  // "DEVICE_TYPE_CUDA", and what our JSON has in its place: "cuda".
  std::string_view name;
  std::string_view word;
};

struct Schema;

struct SchemaField {
  // An identifier is a fixed64, which JSON quotes because jq would round it.
  enum class Type : uint8_t {
    kText,
    kBool,
    kUint32,
    kUint64,
    kSigned,
    kIdentifier,
    kDouble,
    kEnum,
    kMessage,
    kMap
  };

  std::string_view name;
  uint32_t number;
  Type type;
  bool repeated;
  // Whether JSON has it even when it is zero or empty.
  bool always;
  std::span<const EnumWord> words;
  // For a map, of its entries: a key and a value.
  const Schema* message;
};

// In the order of their declaration.
struct Schema {
  std::span<const SchemaField> fields;
};

// For any of our messages and upstream's.
const Schema& SchemaOf(const google::protobuf::Message& message);

}  // namespace lsxpu
