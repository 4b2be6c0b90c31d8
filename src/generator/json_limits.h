// The shapes of field that the JSON code of src/io does not handle. Both throw std::runtime_error.
#pragma once

#include <google/protobuf/descriptor.h>

namespace lsxpu {

void RequireWritableAsJson(const google::protobuf::FieldDescriptor& field);
// With the messages that it holds.
void RequireReadableFromJson(const google::protobuf::Descriptor& message);

}  // namespace lsxpu
