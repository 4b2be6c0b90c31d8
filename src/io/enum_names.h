// Our own enums are written short and in lower case: DEVICE_TYPE_CUDA is "cuda".
#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/generated_enum_reflection.h>

#include <string>
#include <string_view>
#include <vector>

namespace lsxpu {

// Empty for the unspecified value, and for one that is newer than this release.
std::string ShortName(const google::protobuf::EnumDescriptor& type, int number);

// Takes the short name or protobuf's own. Null if it is neither.
const google::protobuf::EnumValueDescriptor* FindEnumValue(
    const google::protobuf::EnumDescriptor& type, const std::string& name);

}  // namespace lsxpu
