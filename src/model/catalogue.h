// Fields by the names that people give them.
#pragma once

#include <string>
#include <vector>

#include "lsxpu/v1/reports.pb.h"
#include "model/fields.h"

namespace lsxpu {

class Catalogue {
 public:
  static Catalogue OfDevice() { return Catalogue(field::All()); }
  static Catalogue OfHost() { return Catalogue(host_field::All()); }

  // By name or alias. Null if there is none.
  const Field* Find(std::string_view name) const;
  // Throws Error, with the nearest name as a hint.
  const Field& Get(std::string_view name) const;
  // Aliases included.
  std::vector<std::string> Names() const;

 private:
  explicit Catalogue(std::span<const Field* const> fields) : fields_(fields) {}

  std::span<const Field* const> fields_;
};

// The fields of a device, then those of a host as `host.FIELD`.
v1::FieldList DescribeFields();

}  // namespace lsxpu
