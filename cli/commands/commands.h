// Each command gives its answer, which main turns into the exit status, or throws Error.
#pragma once

#include <string>
#include <vector>

#include "console.h"
#include "model/truth.h"
#include "options.h"

namespace lsxpu {

Truth RunList(const Options& options, Console& console);
Truth RunProps(const Options& options, Console& console);
Truth RunFilter(const Options& options, Console& console);
Truth RunPs(const Options& options, Console& console);
Truth RunGet(const Options& options, Console& console);
Truth RunCheck(const Options& options, Console& console);
Truth RunDoctor(const Options& options, Console& console);
Truth RunTest(const Options& options, Console& console);
Truth RunFits(const Options& options, Console& console);
Truth RunTopo(const Options& options, Console& console);
// Never returns.
Truth RunExec(const Options& options, Console& console);
Truth RunExport(const Options& options, Console& console);
Truth RunSnapshot(const Options& options, Console& console);
Truth RunCapture(const Options& options, Console& console);
Truth RunDiff(const Options& options, Console& console);
Truth RunOutliers(const Options& options, Console& console);
Truth RunAutotuneShow(const Options& options, Console& console);
Truth RunAutotuneVerify(const Options& options, Console& console);
Truth RunFields(const Options& options, Console& console);
Truth RunGenerate(const Options& options, Console& console);

const std::vector<std::string>& GenerateTargets();

}  // namespace lsxpu
