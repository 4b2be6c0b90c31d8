#include "analysis/fits/fits.h"

#include <algorithm>
#include <iterator>

#include "model/inventory.h"
#include "model/strings.h"
#include "model/truth.h"
#include "model/version.h"
#include "query/judge.h"

namespace lsxpu {
namespace {

CodeTarget TargetOf(const v1::Device& gpu, const v1::Host& host) {
  CodeTarget target = {KindOf(gpu), gpu.architecture()};
  if (const auto driver = Version::Parse(InstalledVersion(gpu, "cuda_driver").value_or("")))
    target.driver = static_cast<unsigned>(10 * (*driver)[0] + std::min<uint64_t>((*driver)[1], 9));
  for (const v1::Notice& notice : host.notices()) {
    if (notice.kind() != gpu.type()) continue;
    // Snapshots of release 1.0 have the value only at the start of the message.
    const std::string_view setting = Split(notice.message(), ' ').front();
    if (notice.id() == "gfx_override") target.gfx_override = Split(setting, '=').back();
    if (notice.id() == "xnack") target.xnack = true;
    if (notice.id() == "no_jit") target.jit = false;
  }
  return target;
}

bool HasCodeFor(const CodeFile& file, v1::Kind kind) {
  return (kind == v1::KIND_CUDA && !file.code.cuda.empty()) ||
         (kind == v1::KIND_ROCM && !file.code.hip.empty());
}

v1::Fit FitOfVerdict(v1::Verdict verdict, const std::string& message,
                     const std::string& remedy = "") {
  v1::Fit fit;
  fit.set_verdict(verdict);
  fit.set_message(message);
  if (!remedy.empty()) fit.set_remedy(remedy);
  return fit;
}

v1::Fit FitFile(const CodeFile& file, const CodeTarget& gpu) {
  if (file.damage) return FitOfVerdict(v1::VERDICT_UNKNOWN, "it cannot be read: " + *file.damage);
  if (HasCodeFor(file, gpu.kind))
    return (gpu.kind == v1::KIND_CUDA ? FitCuda : FitHip)(file.code, gpu);
  if (gpu.kind == v1::KIND_CUDA)
    return FitOfVerdict(v1::VERDICT_FAIL, "it has only HIP code, for AMD's GPUs",
                        "install a build for CUDA");
  if (gpu.kind == v1::KIND_ROCM)
    return FitOfVerdict(v1::VERDICT_FAIL, "it has only CUDA code, for NVIDIA's GPUs",
                        "install a build for ROCm");
  return FitOfVerdict(v1::VERDICT_UNKNOWN, "lsxpu reads only code for NVIDIA's and AMD's GPUs",
                      "leave this GPU out with --on");
}

// Its machine code is all for single chips or families, as that of an optional back end is.
bool IsPlugIn(const GpuCode& code) {
  bool any = false;
  for (const auto& [module, count] : code.cuda) {
    for (const CodeEntry& entry : module) {
      if (entry.form != CodeEntry::Form::kNative) continue;
      if (entry.suffix == 0) return false;
      any = true;
    }
  }
  return any;
}

std::vector<v1::Fit> FitSet(const CodeSet& set, const CodeTarget& gpu,
                            std::set<std::string>& passed_over) {
  const auto concerns_gpu = [&](const CodeFile& file) {
    return file.damage || HasCodeFor(file, gpu.kind);
  };
  const bool any_concerns = std::ranges::any_of(set.files, concerns_gpu);
  std::vector<v1::Fit> fits;
  std::vector<size_t> plug_ins;
  for (const CodeFile& file : set.files) {
    if (any_concerns && !concerns_gpu(file)) {
      passed_over.insert(file.path);
      continue;
    }
    v1::Fit& fit = fits.emplace_back(FitFile(file, gpu));
    fit.set_path(file.path);
    if (!gpu.architecture.empty()) fit.set_architecture(gpu.architecture);
    if (fit.verdict() == v1::VERDICT_FAIL && gpu.kind == v1::KIND_CUDA && IsPlugIn(file.code))
      plug_ins.push_back(fits.size() - 1);
  }
  if (std::ranges::count(fits, v1::VERDICT_PASS, &v1::Fit::verdict) == 0) return fits;
  for (const size_t index : plug_ins) {
    fits[index].set_verdict(v1::VERDICT_UNKNOWN);
    *fits[index].mutable_message() += "; it looks like a plug-in, which may never be called";
  }
  return fits;
}

}  // namespace

const std::vector<v1::Fit>& Fits::OnTarget(const CodeTarget& gpu) {
  const auto [known, fresh] = known_.try_emplace(gpu);
  if (fresh) {
    for (const CodeSet& set : sets_)
      std::ranges::move(FitSet(set, gpu, passed_over_), std::back_inserter(known->second));
  }
  return known->second;
}

std::vector<v1::Fit> Fits::OnHost(const v1::Host& host, const Selected& selected) {
  std::map<CodeTarget, Devices> like_gpus;
  for (const v1::Device* gpu : selected.devices) like_gpus[TargetOf(*gpu, host)].push_back(gpu);
  std::vector<v1::Fit> rows;
  for (const auto& [target, gpus] : like_gpus) {
    for (const v1::Fit& fit : OnTarget(target)) {
      rows.push_back(fit);
      for (const v1::Device* gpu : gpus) rows.back().add_devices(gpu->name());
    }
  }
  if (const Judgement judgement = Judge(selected, {}); judgement.truth != Truth::kTrue)
    rows.push_back(FitOfVerdict(VerdictOf(judgement.truth), judgement.reason));
  for (v1::Fit& row : rows) row.set_host(host.name());
  return rows;
}

}  // namespace lsxpu
