#include <algorithm>

#include "commands/commands.h"
#include "convert/archs.h"
#include "convert/ctest.h"
#include "convert/gres.h"
#include "gpu_choice.h"
#include "model/printable.h"
#include "model/suggest.h"
#include "source.h"

namespace lsxpu {
namespace {

// Gathers the text for one target. Nothing is printed until all of it is known, since a build
// would take a partial list of architectures for the whole.
class Exporter {
 public:
  explicit Exporter(std::string target) : target_(std::move(target)) {
    if (std::ranges::find(ExportTargets(), target_) == ExportTargets().end()) {
      throw Error("unknown target " + Quoted(target_), Suggest(target_, ExportTargets()));
    }
    if (target_ == "cuda-archs") archs_.emplace(ArchList::Style::kCmakeCuda);
    if (target_ == "torch-archs") archs_.emplace(ArchList::Style::kTorch);
    if (target_ == "hip-archs") archs_.emplace(ArchList::Style::kHip);
  }

  std::string Condition() const {
    if (target_ == "env") return kMaskable;
    if (target_ == "hip-archs") return "rocm";
    return archs_ ? "cuda" : "cuda or rocm";
  }

  Kinds Needs(Kinds selected) const {
    // A mask must hide the other vendor's GPUs, and gres.conf counts cores.
    if (target_ == "env") return Kinds::Gpus();
    return target_ == "gres" ? selected | Kinds{v1::DEVICE_TYPE_CPU} : selected;
  }

  bool TakesFleet() const { return archs_ || target_ == "gres"; }

  // Returns the fact that is missing, if one is.
  std::optional<std::string> Add(const v1::Host& host, const Devices& gpus) {
    if (target_ == "env") text_ = ToShellExports(MaskFor(host, gpus));
    if (target_ == "ctest") text_ = ToCtestResources(gpus);
    for (const v1::Device* gpu : gpus) {
      if (archs_ && !archs_->Add(*gpu)) return gpu->name() + ": architecture is unknown";
      if (target_ != "gres") continue;
      if (!gpu->has_device_minor()) return gpu->name() + ": device_minor is unknown";
      text_ += ToGresLine(*gpu, host);
    }
    return std::nullopt;
  }

  std::string Text() const { return archs_ ? archs_->ToString() : text_; }

 private:
  std::string target_;
  std::optional<ArchList> archs_;
  std::string text_;
};

}  // namespace

const std::vector<std::string>& ExportTargets() {
  static const std::vector<std::string> kTargets = {"env",       "cuda-archs", "torch-archs",
                                                    "hip-archs", "ctest",      "gres"};
  return kTargets;
}

Truth RunExport(const Options& options, Console& console) {
  Exporter exporter(options.arguments.front());
  const GpuChoice choice({options.arguments.begin() + 1, options.arguments.end()}, options,
                         exporter.Condition());
  Source source(options, console);
  bool any = false;
  std::string why_none;
  std::string why_unknown;
  source.ForEachHost(exporter.Needs(choice.kinds()), [&](const v1::Host& host) {
    if (source.fleet() && !exporter.TakesFleet()) {
      throw Error(options.arguments.front() + " describes one host, and the input has several");
    }
    const GpuChoice::Result chosen = choice.Choose(host);
    if (chosen.found != Truth::kTrue) {
      (chosen.found == Truth::kFalse ? why_none : why_unknown) =
          source.Prefix(host) + chosen.why_not;
    } else if (const auto missing = exporter.Add(host, chosen.gpus)) {
      why_unknown = source.Prefix(host) + *missing;
    } else {
      any = true;
    }
  });
  if (any && why_unknown.empty()) {
    console.Write(exporter.Text());
    return Truth::kTrue;
  }
  console.Note(why_unknown.empty() ? why_none : why_unknown);
  return why_unknown.empty() ? Truth::kFalse : Truth::kUnknown;
}

}  // namespace lsxpu
