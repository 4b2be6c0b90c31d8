#include "model/catalogue.h"

#include "lsxpu/v1/inventory.pb.h"
#include "model/enum_names.h"
#include "model/error.h"
#include "model/printable.h"
#include "model/strings.h"
#include "model/suggest.h"

namespace lsxpu {
namespace {

using google::protobuf::FieldDescriptor;

Kinds DeclaredKinds(const google::protobuf::RepeatedField<int>& declared) {
  Kinds kinds;
  for (const int kind : declared) kinds |= Kinds{static_cast<v1::DeviceType>(kind)};
  return kinds.empty() ? Kinds::All() : kinds;
}

FieldType TypeOf(const FieldDescriptor& field, Unit unit) {
  if (field.is_map()) return FieldType::kMap;
  if (field.is_repeated()) return FieldType::kList;
  switch (field.type()) {
    case FieldDescriptor::TYPE_BOOL:
      return FieldType::kBool;
    case FieldDescriptor::TYPE_ENUM:
      return FieldType::kEnum;
    case FieldDescriptor::TYPE_STRING:
      return unit == v1::FieldInfo::VERSION ? FieldType::kVersion : FieldType::kText;
    // An identifier, which no double could hold.
    case FieldDescriptor::TYPE_FIXED64:
      return FieldType::kText;
    default:
      return FieldType::kNumber;
  }
}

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
  return field.unit() == v1::FieldInfo::CPU_LIST ? "cpu list" : "text";
}

v1::FieldDescription Describe(const Field& field) {
  v1::FieldDescription description;
  description.set_name(field.name);
  if (!field.alias.empty()) description.set_alias(std::string(field.alias));
  description.set_type(TypeName(field));
  const std::string unit(UnitName(field.unit()));
  if (!unit.empty()) description.set_unit(unit);
  for (const std::string& kind : KindNames(field.kinds)) description.add_kinds(kind);
  description.set_class_(NameOf(field.info->class_()));
  description.set_topic(field.info->topic());
  description.set_help(std::string(field.help));
  for (const std::string& value : field.Values()) description.add_values(value);
  return description;
}

}  // namespace

std::vector<std::string> Field::Values() const {
  if (type == FieldType::kEnum) return ShortNames(*descriptor->enum_type());
  return {info->values().begin(), info->values().end()};
}

std::string Field::Heading() const {
  if (!key.empty()) return Upper(key);
  if (!info->heading().empty()) return info->heading();
  return Upper(alias.empty() ? name : alias);
}

Catalogue::Catalogue(const google::protobuf::Descriptor& message) {
  fields_.reserve(2 * static_cast<size_t>(message.field_count()));
  for (int i = 0; i < message.field_count(); ++i) {
    const FieldDescriptor* descriptor = message.field(i);
    if (!descriptor->options().HasExtension(v1::field)) continue;
    const v1::FieldInfo& info = descriptor->options().GetExtension(v1::field);
    const std::string name(descriptor->name());
    fields_.push_back({.name = name,
                       .alias = info.alias(),
                       .help = info.help(),
                       .type = TypeOf(*descriptor, info.unit()),
                       .kinds = DeclaredKinds(info.kinds()),
                       .descriptor = descriptor,
                       .info = &info});
    for (const v1::FieldInfo::Key& key : info.keys()) {
      fields_.push_back({.name = name + "." + key.name(),
                         .key = key.name(),
                         .help = key.help(),
                         .type = FieldType::kVersion,
                         .kinds = DeclaredKinds(key.kinds()),
                         .descriptor = descriptor,
                         .info = &info});
    }
  }
}

const Catalogue& Catalogue::OfDevice() {
  static const Catalogue kCatalogue(*v1::Device::descriptor());
  return kCatalogue;
}

const Catalogue& Catalogue::OfHost() {
  static const Catalogue kCatalogue(*v1::Host::descriptor());
  return kCatalogue;
}

const Field* Catalogue::Find(std::string_view name) const {
  for (const Field& field : fields_) {
    if (field.name == name || (!field.alias.empty() && field.alias == name)) return &field;
  }
  return nullptr;
}

const Field& Catalogue::Get(std::string_view name) const {
  if (const Field* field = Find(name)) return *field;
  throw Error("unknown field " + Quoted(name), Suggest(name, Names(), "`lsxpu fields` lists them"));
}

std::vector<std::string> Catalogue::Names() const {
  std::vector<std::string> names;
  for (const Field& field : fields_) {
    names.push_back(field.name);
    if (!field.alias.empty()) names.emplace_back(field.alias);
  }
  return names;
}

v1::FieldList DescribeFields() {
  v1::FieldList list;
  for (const Field& field : Catalogue::OfDevice().fields()) *list.add_fields() = Describe(field);
  for (const Field& field : Catalogue::OfHost().fields()) {
    v1::FieldDescription& description = *list.add_fields() = Describe(field);
    description.set_name("host." + field.name);
    description.clear_kinds();
  }
  return list;
}

std::vector<std::string> KindNames(Kinds kinds) {
  std::vector<std::string> names;
  for (const v1::DeviceType type : kDeviceTypes) {
    if (kinds.Has(type)) names.push_back(NameOf(type));
  }
  return names;
}

}  // namespace lsxpu
