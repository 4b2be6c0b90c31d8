// No file that blocks holds up a command. Each command would otherwise never end.
#include <fmt/format.h>

#include <string>
#include <vector>

#include "model/strings.h"
#include "support/machine.h"

namespace lsxpu {
namespace {

class Deadline : public Machine {
 protected:
  Deadline() {
    AddServerCpus();
    AddNvidia("t4");
  }

  Ran WithStuck(const std::string& file, const std::string& arguments) const {
    return Run(WithFaultyFile("STUCK_FILE=" + file) + "lsxpu " + arguments);
  }
};

TEST_F(Deadline, ALockFolderThatDoesNotAnswerStopsOnlyWhatNeedsIt) {
  Out("mkdir locks");
  EXPECT_THAT(WithStuck("/locks/", "doctor"), Exits(0));
  EXPECT_THAT(WithStuck("/locks/", "check gpu.healthy"), Exits(0));
  EXPECT_THAT(WithStuck("/locks/", "--timeout 1s"), Exits(3, "locks probe (timed_out)"));
  EXPECT_THAT(WithStuck("/locks/", "exec --lock --timeout 1s -- true"), Exits(125, "lock folder"));
}

TEST_F(Deadline, HoldsForASysrootThatDoesNotAnswer) {
  EXPECT_THAT(WithStuck("root/proc", "check 'count(gpu) == 1' --timeout 500ms"),
              Exits(3, "host probe"));
}

TEST_F(Deadline, ACaptureSharesOneAmongItsSteps) {
  Driver("nvmlInit_v2 = hang");
  Out("lsxpu capture copy --timeout 4s || true");
  EXPECT_LT(
      std::stod(Out(
          R"(jq -r '.hosts[0].probes[] | select(.probe == "nvml") | .message' copy/snapshot.json | cut -d' ' -f4)")),
      4);
  EXPECT_THAT(WithStuck("numa_node", "capture other --timeout 1s"), Exits(3, "not whole"));
}

TEST_F(Deadline, NoProbeIsAChildOfTheProcessThatBecomesTheCommand) {
  Driver("parent_file = " + Path("parent").string());
  const std::string command = Out("lsxpu exec -- sh -c 'echo $$'");
  EXPECT_THAT(Out("cat parent"), AllOf(testing::MatchesRegex("[0-9]+"), testing::Ne(command)));
}

TEST_F(Deadline, DriversDoNotBindToOurOpenat) {
  if (!Has("nm")) GTEST_SKIP() << "nm is not installed";
  if (Run("ldd $BUILD/lsxpu | grep libhwloc").status == 0)
    GTEST_SKIP() << "a shared hwloc must bind to it";
  EXPECT_THAT(Out("nm --dynamic --defined-only $BUILD/lsxpu"), Not(HasSubstr("openat")));
}

}  // namespace
}  // namespace lsxpu
