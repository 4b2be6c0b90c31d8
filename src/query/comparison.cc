#include "query/comparison.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "model/cpu_list.h"
#include "model/error.h"
#include "model/inventory.h"
#include "model/pci_address.h"
#include "model/printable.h"
#include "model/strings.h"
#include "model/suggest.h"
#include "model/units.h"
#include "model/version.h"

namespace lsxpu {
namespace {

using Info = v1::FieldInfo;

bool IsOrdering(Op op) { return op >= Op::kLess && op <= Op::kAtLeast; }

bool Satisfies(std::partial_ordering order, Op op) {
  if (op == Op::kEqual) return std::is_eq(order);
  if (op == Op::kNotEqual) return std::is_neq(order);
  if (op == Op::kLess) return std::is_lt(order);
  if (op == Op::kAtMost) return std::is_lteq(order);
  return op == Op::kGreater ? std::is_gt(order) : std::is_gteq(order);
}

// What a number in this unit is called, and two ways to write one. Empty if it may stand bare.
std::array<std::string, 3> UnitAdvice(Unit unit) {
  if (unit == Info::BYTES) return {"a size", "GiB", "GB"};
  if (unit == Info::MHZ) return {"a clock", "MHz", "GHz"};
  if (unit == Info::KB_PER_SECOND) return {"a rate", "GB/s", "TB/s"};
  return {};
}

void ReadNumber(const std::string& literal, Comparison& comparison) {
  const Field* field = comparison.field;
  const std::string subject = field != nullptr ? field->name : "a count";
  const Unit unit = field != nullptr ? field->unit() : Info::UNIT_UNSPECIFIED;
  double number = 0;
  const auto [stop, error] =
      std::from_chars(literal.data(), literal.data() + literal.size(), number);
  if (error != std::errc() || !std::isfinite(number)) {
    throw Error(subject + " is a number, and " + Quoted(literal) + " is none");
  }
  const std::string digits(literal.data(), stop);
  const std::string_view symbol = Trim(std::string_view(literal).substr(digits.size()));
  const auto [noun, first, second] = UnitAdvice(unit);
  std::string hint = "write " + digits;
  if (!noun.empty()) hint += first + " or " + digits + second;
  if (symbol.empty() && !noun.empty()) {
    throw Error(subject + " is " + noun + ", so " + digits + " needs a unit", hint);
  }
  if (!symbol.empty()) {
    comparison.scale = FindScale(symbol);
    if (comparison.scale == nullptr || comparison.scale->unit != unit) {
      // "40G" and "512Mi" name the magnitude, and leave open how it is counted.
      const std::string prefix = Upper(symbol.substr(0, 1));
      if (unit == Info::BYTES && FindScale(prefix + "iB") != nullptr) {
        hint = "write " + digits + prefix + "iB or " + digits + prefix + "B";
      }
      throw Error(Quoted(symbol) + " is no unit of " + subject, hint);
    }
    number *= comparison.scale->factor;
    // 1.41 x 1000 is not quite 1410 in binary.
    if (std::abs(number - Round(number)) <= std::abs(number) * 1e-15) number = Round(number);
  }
  if (!std::isfinite(number)) throw Error(Quoted(literal) + " is too large");
  comparison.wanted = number;
}

// Brings a literal to the one spelling that the record has.
std::string ReadText(const Field& field, Op op, const std::string& literal) {
  if (op == Op::kContains) {
    if (literal.empty())
      throw Error("every text contains the empty one", "is a shell variable unset?");
    return Lower(literal);
  }
  if (const auto values = field.Values(); !values.empty()) {
    const auto known = std::ranges::find(values, Lower(literal));
    if (known != values.end()) return *known;
    const bool kind = field.name == "type" && Lower(literal) == "gpu";
    throw Error(
        Quoted(literal) + " is no value of " + field.name,
        kind ? "write just gpu, which stands for a GPU of any type" : Suggest(literal, values));
  }
  if (field.type == FieldType::kVersion && !Version::Parse(literal)) {
    throw Error(field.name + " is a version, and " + Quoted(literal) + " is none",
                "write dotted numbers, as in 550.90, or use ~");
  }
  if (field.unit() == Info::PCI_ADDRESS) {
    const auto address = PciAddress::Parse(literal);
    if (!address) throw Error(Quoted(literal) + " is no PCI address", "write it like 0000:3b:00.0");
    return address->ToString();
  }
  if (field.unit() == Info::CPU_LIST) {
    const auto cpus = ParseCpuList(literal);
    if (!cpus || cpus->empty())
      throw Error(Quoted(literal) + " is no CPU list", "write it like \"0-7,16\"");
    return FormatCpuList(*cpus);
  }
  return literal;
}

Truth TestText(const Comparison& comparison, const std::string& found) {
  const Field& field = *comparison.field;
  const auto& wanted = std::get<std::string>(comparison.wanted);
  const Op op = comparison.op;
  if (op == Op::kContains) return TruthOf(Contains(Lower(found), wanted));
  if (op == Op::kHas) {
    const auto cpus = ParseCpuList(found);
    if (!cpus) return Truth::kUnknown;
    return TruthOf(std::ranges::includes(*cpus, ParseCpuList(wanted).value_or(CpuSet())));
  }
  if (field.type == FieldType::kVersion) {
    const auto version = Version::ParseStart(found);
    const auto other = Version::Parse(wanted);
    return version && other ? TruthOf(Satisfies(version->CompareTo(*other), op)) : Truth::kUnknown;
  }
  if (!IsOrdering(op)) return TruthOf(Satisfies(found <=> wanted, op));
  const auto& levels = field.info->values();
  const auto level = std::ranges::find(levels, found);
  if (level == levels.end()) return Truth::kUnknown;
  return TruthOf(Satisfies(level - std::ranges::find(levels, wanted) <=> 0, op));
}

}  // namespace

std::optional<Op> FindOp(std::string_view symbol) {
  constexpr std::array<std::string_view, 8> kSymbols = {
      "==", "!=", "<", "<=", ">", ">=", "~", "has"};
  const auto* found = std::ranges::find(kSymbols, symbol);
  if (found == kSymbols.end()) return std::nullopt;
  return static_cast<Op>(found - kSymbols.begin());
}

void Comparison::RequireApplicable(const Field* field, Op op) {
  const std::string name = field != nullptr ? field->name : "a count";
  const FieldType type = field != nullptr ? field->type : FieldType::kNumber;
  const bool searching = op == Op::kContains || op == Op::kHas;
  switch (type) {
    case FieldType::kNumber:
      if (searching) throw Error(name + " is a number", "compare it with == != < <= > or >=");
      return;
    case FieldType::kBool:
      if (searching || IsOrdering(op))
        throw Error(name + " is true or false", "let it stand alone");
      return;
    case FieldType::kList:
      if (!searching) throw Error(name + " is a list", "write " + name + " has VALUE");
      return;
    case FieldType::kMap:
      throw Error(name + " holds several versions", "name one, as in " + name + ".cuda");
    default:
      break;
  }
  if (op == Op::kHas && field->unit() != Info::CPU_LIST) {
    throw Error(name + " is not a list", "~ looks for a part of a text");
  }
  if (IsOrdering(op) && type != FieldType::kVersion && field->info->values().empty()) {
    throw Error(name + " has no order",
                name == "architecture" ? "compare cc, as in cc >= 8.0" : "use ==, != or ~");
  }
}

Comparison Comparison::Make(const Field* field, Op op, const std::string& literal) {
  Comparison comparison = {.field = field, .op = op};
  if (field == nullptr || field->type == FieldType::kNumber) {
    ReadNumber(literal, comparison);
  } else if (field->type == FieldType::kBool) {
    const std::string word = Lower(literal);
    if (word != "true" && word != "false") throw Error(field->name + " is true or false");
    comparison.wanted = word == "true";
  } else {
    comparison.wanted = ReadText(*field, op, literal);
  }
  return comparison;
}

Truth Comparison::Test(const Value& value) const {
  if (const auto* number = std::get_if<double>(&value)) return TestRange(*number, *number);
  if (const auto* text = std::get_if<std::string>(&value)) return TestText(*this, *text);
  if (const auto* flag = std::get_if<bool>(&value)) {
    return TruthOf((*flag == std::get<bool>(wanted)) == (op == Op::kEqual));
  }
  const auto* list = std::get_if<List>(&value);
  if (list == nullptr) return Truth::kUnknown;
  // The kernel's flags are lower case, and the manuals that people take them from are not.
  const std::string member = Lower(std::get<std::string>(wanted));
  return TruthOf(std::ranges::any_of(*list, [&](const std::string& item) {
    return op == Op::kHas ? Lower(item) == member : Contains(Lower(item), member);
  }));
}

Truth Comparison::TestRange(double low, double high) const {
  const double number = std::get<double>(wanted);
  if (std::isnan(low) || std::isnan(high)) return Truth::kUnknown;
  const bool at_low = Satisfies(low <=> number, op);
  const bool within = low < number && number < high;
  if (at_low != Satisfies(high <=> number, op) || (within && !IsOrdering(op)))
    return Truth::kUnknown;
  return TruthOf(at_low);
}

Truth Comparison::TestDevice(const v1::Device& device) const {
  if (!field->kinds.Has(device.type())) return Truth::kFalse;
  // "unknown" is no state of the device, only of our knowledge: it cannot prove `state != broken`.
  if (field->descriptor->number() == v1::Device::kStateFieldNumber &&
      IsUsable(device) == Truth::kUnknown) {
    return wanted == Value(std::string("unknown")) ? Test(wanted) : Truth::kUnknown;
  }
  const Value value = ValueOf(*field, device);
  return IsAbsent(value) && IsKnownToLack(*field, device) ? Truth::kFalse : Test(value);
}

}  // namespace lsxpu
