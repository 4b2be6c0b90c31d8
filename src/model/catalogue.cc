#include "model/catalogue.h"

#include "lsxpu/v1/inventory.pb.h"
#include "model/error.h"
#include "model/printable.h"
#include "model/smi_names.h"
#include "model/strings.h"
#include "model/suggest.h"
#include "model/units.h"
#include "model/vendors.h"

namespace lsxpu {
namespace {

std::string TypeName(const Field& field) {
  switch (field.type) {
    case FieldType::kNumber:
      return "number";
    case FieldType::kBool:
      return "bool";
    case FieldType::kEnum:
      return "enum";
    case FieldType::kVersion:
      return "version";
    case FieldType::kList:
      return "list";
    case FieldType::kMap:
      return "map";
    case FieldType::kText:
      break;
  }
  return field.unit == v1::FieldInfo::CPU_LIST ? "cpu list" : "text";
}

v1::FieldDescription Describe(const Field& field) {
  v1::FieldDescription description;
  description.set_name(std::string(field.name));
  if (!field.alias.empty()) description.set_alias(std::string(field.alias));
  description.set_type(TypeName(field));
  const std::string unit(UnitName(field.unit));
  if (!unit.empty()) description.set_unit(unit);
  for (const std::string& kind : KindNames(field.kinds)) description.add_kinds(kind);
  description.set_class_(NameOf(field.stability));
  description.set_topic(NameOf(field.topic));
  description.set_help(std::string(field.help));
  for (const std::string_view value : field.values) description.add_values(std::string(value));
  return description;
}

}  // namespace

const Field* Catalogue::Find(std::string_view name) const {
  for (const Field* field : fields_) {
    if (field->name == name || (!field->alias.empty() && field->alias == name)) return field;
  }
  return nullptr;
}

const Field& Catalogue::Get(std::string_view name) const {
  if (const Field* field = Find(name)) return *field;
  throw Error("unknown field " + Quoted(name),
              HintForSmiName(name).value_or(Suggest(name, Names(), "`lsxpu fields` lists them")));
}

std::vector<std::string> Catalogue::Names() const {
  std::vector<std::string> names;
  for (const Field* field : fields_) {
    names.emplace_back(field->name);
    if (!field->alias.empty()) names.emplace_back(field->alias);
  }
  return names;
}

v1::FieldList DescribeFields() {
  v1::FieldList list;
  for (const Field* field : field::All()) *list.add_fields() = Describe(*field);
  for (const Field* field : host_field::All()) {
    v1::FieldDescription& description = *list.add_fields() = Describe(*field);
    description.set_name("host." + description.name());
    description.clear_kinds();
  }
  return list;
}

}  // namespace lsxpu
