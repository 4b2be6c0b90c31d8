#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lsxpu/v1/inventory.pb.h"
#include "model/truth.h"
#include "model/vendors.h"
#include "query/tf_name.h"

namespace lsxpu {

// Each kind, gpu and accelerator.
const std::vector<std::string>& KindWords();

// Throws Error if `start` has matched several UUIDs.
void RequireOneUuid(std::string_view start, const std::set<std::string>& matched);

// Has cuda:0 to cuda:2 and cuda:5 in place of cuda:0-2,5.
std::vector<std::string> WithoutRanges(const std::vector<std::string>& selectors);

// One SEL of the command line: a kind, an ordinal, a UUID, a PCI address or a TensorFlow filter.
class Selector {
 public:
  static std::optional<Selector> TryParse(std::string_view text);
  // Throws Error.
  static Selector Parse(std::string_view text);

  const std::string& text() const { return text_; }
  // The kinds that could match, and so must be probed.
  Kinds kinds() const { return kinds_; }
  Needs needs() const;
  // Whether every device of the kind matches.
  bool Covers(v1::Kind kind) const;
  // Whether it is the number, UUID or address of one device.
  bool NamesOne() const {
    return !IsBroad() && form_ != Form::kKind && form_ != Form::kAccelerator;
  }
  // Whether it takes in devices without naming their kind.
  bool IsBroad() const { return form_ == Form::kGpu || form_ == Form::kTfFilter; }
  std::optional<std::string> Warning() const;

  // Unknown where the device may have the name or number in question.
  Truth Matches(const v1::Device& device) const;
  // Throws Error if this is the start of several UUIDs.
  void RequireUnambiguous(const v1::Host& host) const;

 private:
  enum class Form {
    kKind,
    kGpu,
    kAccelerator,
    kName,
    kOrdinal,
    kGpuIndex,
    kVendorIndex,
    kUuid,
    kAddress,
    kTfFilter
  };

  bool ReadKind(std::string_view text);
  bool ReadAddress(std::string_view text);
  bool ReadPort(std::string_view text);
  bool ReadKindAndName(std::string_view text);

  std::string text_;
  Form form_ = Form::kKind;
  Kinds kinds_;
  uint32_t number_ = 0;
  // The lower-case UUID or port's name, or the canonical address.
  std::string key_;
  std::optional<std::string> partition_;
  TfName filter_;
};

}  // namespace lsxpu
