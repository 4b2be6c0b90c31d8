// The one list of fields, built from the options in the .proto files.
#pragma once

#include <google/protobuf/descriptor.h>

#include <string>
#include <string_view>
#include <vector>

#include "lsxpu/v1/options.pb.h"
#include "lsxpu/v1/reports.pb.h"
#include "model/kinds.h"
#include "model/units.h"

namespace lsxpu {

enum class FieldType { kNumber, kBool, kText, kEnum, kVersion, kList, kMap };

struct Field {
  Unit unit() const { return info->unit(); }
  // The closed set of values, lowest first. Empty where any value may occur.
  std::vector<std::string> Values() const;
  std::string Heading() const;

  // `memory_size`, or `environment.cuda` for one key of a map.
  std::string name;
  std::string_view alias;
  std::string_view key;
  std::string_view help;
  FieldType type = FieldType::kText;
  Kinds kinds;
  const google::protobuf::FieldDescriptor* descriptor = nullptr;
  const v1::FieldInfo* info = nullptr;
};

class Catalogue {
 public:
  static const Catalogue& OfDevice();
  static const Catalogue& OfHost();

  const std::vector<Field>& fields() const { return fields_; }

  // By name or alias. Null if there is none.
  const Field* Find(std::string_view name) const;
  // Throws Error, with the nearest name as a hint.
  const Field& Get(std::string_view name) const;
  // Aliases included.
  std::vector<std::string> Names() const;

 private:
  explicit Catalogue(const google::protobuf::Descriptor& message);

  std::vector<Field> fields_;
};

// The fields of a device, then those of a host as `host.FIELD`.
v1::FieldList DescribeFields();

std::vector<std::string> KindNames(Kinds kinds);

}  // namespace lsxpu
