// Several people on one machine: ps, the first screen, locks and waiting.
#include <unistd.h>

#include "support/machine.h"

namespace lsxpu {
namespace {

class Sharing : public Machine {
 protected:
  Sharing() {
    AddServerCpus();
    AddNvidia("h100x8");
    Driver("1.processes = 4711:30000\n1.free_mib = 51106\n1.utilization = 97\n5.processes = 4712:");
    Put("proc/4711/status", "Uid:\t0\t0\t0\t0");
    Write("root/proc/4711/cmdline", std::string("python\0train.py\0\x1b[2J\0", 21));
  }

  // Starts a job that stays until the script ends, with its pid in $job.
  static std::string Hold(const std::string& arguments) {
    return "mkfifo up; $BUILD/lsxpu exec --sysroot root --driver-dir $BUILD/tests/fake_driver "
           "--lock " +
           arguments +
           " -- sh -c 'echo >up; exec sleep 60' & job=$!; trap 'kill $job 2>/dev/null' EXIT; read "
           "<up\n";
  }

  std::string Rows() const {
    return Jq("ps", "[.processes[] | [.device, .pid, .user, .memory_used]]");
  }
};

TEST_F(Sharing, PsListsEveryProcessOnceAndItsCommandAsText) {
  EXPECT_EQ(Rows(), R"([["cuda:1",4711,"root",31457280000],["cuda:5",4712,null,null]])");
  EXPECT_THAT(Out("lsxpu ps"), AllOf(HasSubstr("python train.py"), Not(HasSubstr("\x1b"))));
  Driver("1.mps_processes = 4711:30000 4713:1\n1.graphics_processes = 4711:30000 4714:1");
  EXPECT_EQ(Jq("ps cuda:1", "[.processes[] | [.pid, .graphics]]"),
            "[[4711,null],[4713,null],[4714,true]]");
  EXPECT_EQ(Get("cuda:1.num_processes"), "2");
  EXPECT_THAT(Out("lsxpu snapshot"), AllOf(HasSubstr("num_processes"), Not(HasSubstr("train.py")),
                                           Not(HasSubstr("root"))));
  Driver("2.processes =");
  EXPECT_THAT(Run("lsxpu ps"), Exits(3, "cuda:2: num_processes is unknown"));
}

TEST_F(Sharing, ALongListAndASlicesListAreWhole) {
  EXPECT_EQ(
      Out("echo 2.processes = $(seq -f %g:1 300) >>driver.conf; lsxpu get cuda:2.num_processes"),
      "300");
  AddMigSlices();
  Driver("0.processes = 4711:5\n0.0.processes = 4711:5\n0.1.processes = none");
  EXPECT_EQ(Jq("ps 0000:18:00.0", "[.processes[].device]"), R"(["cuda:0"])");
}

TEST_F(Sharing, InAContainerAHostsPidGetsNoName) {
  Link("root/proc/self/ns/pid", "pid:[4026532999]");
  EXPECT_THAT(Rows(), Not(HasSubstr("root")));
  Put("proc/driver/nvidia/version",
      "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  565.57.01");
  EXPECT_THAT(Rows(), HasSubstr("root"));
  Driver("2.utilization = 80\n3.free_mib = 70000");
  EXPECT_EQ(Get("count(idle)"), "4");
}

TEST_F(Sharing, AmdsProcessesAreThoseWithMemoryOnTheCard) {
  for (const unsigned bus : {3, 4}) AddAmd({.bus = bus});
  Put(KfdNode(1) + "/gpu_id", "11");
  Put(KfdNode(2) + "/gpu_id", "22");
  Put("sys/class/kfd/kfd/proc/4711/vram_11", "0");
  Put("sys/class/kfd/kfd/proc/4711/vram_22", "4096");
  EXPECT_EQ(Jq("ps rocm", "[.processes[] | [.device, .user, .memory_used]]"),
            R"([["rocm:1","root",4096]])");
  EXPECT_EQ(Get("rocm.idle"), "true\nfalse");
}

TEST_F(Sharing, AnAmdProcessWithoutMemoryCountsByItsQueue) {
  for (const unsigned bus : {3, 4}) AddAmd({.bus = bus});
  Put(KfdNode(1) + "/gpu_id", "11");
  Put(KfdNode(2) + "/gpu_id", "22");
  Put("sys/class/kfd/kfd/proc/4711/pasid", "32769");
  EXPECT_EQ(Verdicts({"rocm.idle"}), "3");
  Put("sys/class/kfd/kfd/proc/4711/vram_22", "0");
  Put("sys/class/kfd/kfd/proc/4711/queues/0/gpuid", "22");
  EXPECT_EQ(Get("rocm.num_processes"), "0\n1");
}

TEST_F(Sharing, InAContainerIdleRestsOnTheLoad) {
  Driver("2.nvmlDeviceGetUtilizationRates = 999");
  EXPECT_EQ(Verdicts({"cuda:2.idle"}), "0");
  Link("root/proc/self/ns/pid", "pid:[4026532999]");
  EXPECT_EQ(Verdicts({"cuda:2.idle", "cuda:3.idle"}), "3 0");
}

TEST_F(Sharing, PsIsUnknownWhereAnyListFails) {
  Driver(R"(2.nvmlDeviceGetGraphicsRunningProcesses_v3 = 999
2.nvmlDeviceGetGraphicsRunningProcesses_v2 = 999
3.nvmlDeviceGetFieldValues = 999
3.nvmlDeviceGetComputeRunningProcesses_v3 = 999
3.nvmlDeviceGetComputeRunningProcesses_v2 = 999)");
  EXPECT_EQ(Statuses({"ps cuda:1", "ps cuda:2", "ps cuda:3"}), "0 3 3");
}

TEST_F(Sharing, AStuckCardHidesNoOwner) {
  Driver("3.nvmlDeviceGetHandleByIndex_v2 = hang");
  EXPECT_THAT(Run("lsxpu ps --timeout 3s").out, HasSubstr("train.py"));
}

TEST_F(Sharing, NoProcessMeansNoUserAndASnapshotKnowsNoOwner) {
  EXPECT_EQ(
      Verdicts({"not cuda:0.users has root", "cuda:1.users has root", "cuda:5.users has root"}),
      "0 0 3");
  EXPECT_THAT(Run("lsxpu snapshot | command lsxpu check 'not cuda:1.users has root' --from -"),
              Exits(3));
  Driver("5.processes = none");
  EXPECT_EQ(Get("gpu.users"), "root");
}

TEST_F(Sharing, IdleAllowsForADesktopAndIsUnknownWithoutTheList) {
  Driver(
      "2.free_mib = 79000\n2.graphics_processes = "
      "9:2000\n3.nvmlDeviceGetComputeRunningProcesses_v3 = "
      "999\n3.nvmlDeviceGetComputeRunningProcesses_v2 = 999");
  EXPECT_EQ(Verdicts({"cuda:0.idle", "cuda:1.idle", "cuda:2.idle", "cuda:3.idle"}), "0 1 0 3");
}

TEST_F(Sharing, TheFirstScreenShowsUseAndHealth) {
  Driver("2.nvlinks = 6");
  EXPECT_EQ(Out("lsxpu cuda:1 cuda:2 cuda:5"),
            R"(NAME    MODEL                  ARCH   CORES         MEMORY  LOAD  TEMP  USERS  STATE
cuda:1  NVIDIA H100 80GB HBM3  sm_90    132  29.7/79.6 GiB   97%   30C  root   usable
cuda:2  NVIDIA H100 80GB HBM3  sm_90    132   0.4/79.6 GiB    0%   30C         unhealthy (nvlink)
cuda:5  NVIDIA H100 80GB HBM3  sm_90    132   0.4/79.6 GiB    0%   30C  1 pid  usable)");
  EXPECT_THAT(Out("lsxpu cpu"), Not(HasSubstr("LOAD")));
}

TEST_F(Sharing, SortingPutsUnknownLast) {
  Driver("gpus = 3\n1.temperature = 71\n0.temperature =");
  EXPECT_EQ(Jq("filter gpu --sort=-temperature", "[.devices[].id]"), "[1,2,0]");
  EXPECT_EQ(Jq("filter gpu --sort temperature", "[.devices[].id]"), "[2,1,0]");
  EXPECT_THAT(Run("lsxpu list --sort temprature"), Refuses("temperature"));
}

TEST_F(Sharing, ALockHoldsUnderAnyMaskAndEndsWithItsJob) {
  EXPECT_EQ(Out(Hold("cuda:2") + R"(lsxpu get cuda:2.locked; lsxpu get cuda:2.idle
CUDA_VISIBLE_DEVICES=2 lsxpu exec --lock cuda:0 -- true; echo $?
lsxpu exec --lock cuda:0 cuda:2 -- true; echo $?
[[ $(lsxpu exec -n 7 -- printenv CUDA_VISIBLE_DEVICES) == *$(lsxpu get cuda:2.uuid)* ]]; echo $?
kill -9 $job; wait; lsxpu exec --lock cuda:2 -- true; echo $?)"),
            "true\nfalse\n125\n125\n1\n0");
}

TEST_F(Sharing, ALockHoldsBetweenUsers) {
  if (geteuid() != 0 || !Has("setpriv"))
    GTEST_SKIP() << "it takes root and setpriv to become another user";
  EXPECT_EQ(Out("umask 077\n" + Hold("cuda:2") +
                R"(install -m 755 $BUILD/lsxpu $BUILD/tests/fake_driver/lib{cuda,nvidia-ml}.so.1 .
other() { ASAN_OPTIONS=detect_leaks=0 setpriv --reuid=65534 --regid=65534 --clear-groups ./lsxpu exec --sysroot root --driver-dir . --lock $1 -- true; echo $?; }
other cuda:2; other cuda:3; kill $job; wait; other cuda:2)"),
            "125\n0\n0");
}

TEST_F(Sharing, AFolderThatCannotBeUsedIsAnErrorAndNoLinkIsFollowed) {
  Write("precious", "kept");
  Link("locks/0000:18:00_0.lock", "../precious");
  EXPECT_THAT(Run("lsxpu exec --lock cuda:0 -- echo ran"), Refuses("not a regular file", 125));
  EXPECT_THAT(Run("LSXPU_LOCK_DIR=precious lsxpu exec --lock -n 1 -- echo ran"),
              Refuses("cannot use precious", 125));
  EXPECT_EQ(Out("cat precious; lsxpu exec -n 1 -- echo"), "kept");
}

TEST_F(Sharing, AWaitSaysOnceWhatForAndCanRunOutOrBeInterrupted) {
  EXPECT_EQ(
      Run("lsxpu exec cuda:1 --where idle --wait 700ms -- true 2>err; echo $?; grep -c waiting err")
          .out,
      "125\n1");
  EXPECT_THAT(Run("lsxpu exec -n 9 --wait forever -- true"), Refuses("wanted 9 GPUs", 125));
  EXPECT_THAT(
      Run("timeout --preserve-status -s INT 1 $BUILD/lsxpu exec --sysroot root --driver-dir "
          "$BUILD/tests/fake_driver cuda:1 --where idle --wait forever -- true"),
      Exits(130));
}

TEST_F(Sharing, ASlowDriverDoesNotUseUpTheWait) {
  Driver("cuInit = sleep 300");
  EXPECT_THAT(Run("lsxpu exec cuda:1 --where idle --wait 100ms -- true"),
              AllOf(Exits(125, "waiting"), Exits(125, "the wait is over")));
}

TEST_F(Sharing, AWaitDoesNotEndOnAnOldReading) {
  Driver("call_log = calls");
  EXPECT_EQ(Out("lsxpu exec cuda:1 --where idle --wait 1ms -- true; grep -c nvmlInit calls"), "2");
}

TEST_F(Sharing, ALockTakesEveryGpuThatIsNamedOrNone) {
  EXPECT_THAT(Run("lsxpu exec cuda:0 cuda:1 --where idle --lock -- echo ran"),
              Refuses("cuda:1 does not fit", 125));
  EXPECT_THAT(Run("CTEST_RESOURCE_GROUP_COUNT=1 CTEST_RESOURCE_GROUP_0=gpus "
                  "CTEST_RESOURCE_GROUP_0_GPUS='id:0,slots:1;id:1,slots:1' "
                  "lsxpu exec --ctest --where idle --wait 300ms -- echo ran"),
              Exits(125, "waiting"));
  EXPECT_EQ(Out("ulimit -n 64; lsxpu exec cuda --where idle --lock -- echo ran"), "ran");
}

TEST_F(Sharing, NoOneWaitsForWhatCannotCome) {
  EXPECT_THAT(Run("lsxpu exec -n 1 --where 'idle and cc >= 10' --wait forever -- true"),
              Refuses("wanted 1 GPU", 125));
  EXPECT_THAT(Run("lsxpu exec -n 1 --lock -- lsxpu exec --sysroot root --driver-dir "
                  "$BUILD/tests/fake_driver -n 1 --wait forever -- true"),
              Refuses("holds locks itself", 125));
}

TEST_F(Sharing, AWaitLeavesADriverThatHangsAloneForLonger) {
  Driver("call_log = calls\nnvmlInit_v2 = hang\ncuInit = hang");
  EXPECT_EQ(Out("lsxpu exec -n 1 --timeout 1s --wait 8s -- true; grep -c nvmlInit calls"), "1");
}

// Each job makes a folder named after its card, and so finds out if another has it.
TEST_F(Sharing, SixtyFourJobsNeverShareACardAndAllThatAreNotKilledRun) {
  Write("job", R"(mkdir "held-$CUDA_VISIBLE_DEVICES" || echo $1 >>shared
sleep 0.1; rmdir "held-$CUDA_VISIBLE_DEVICES"
if (($1 % 8 == 0)); then kill -9 $$; fi
echo $1 >>ran)");
  EXPECT_EQ(
      Out(R"(touch shared; for i in $(seq 64); do lsxpu exec -n 1 --wait 5m --timeout 5m -- bash job $i 2>/dev/null & done; wait
sort -u ran | wc -l; wc -l <shared)"),
      "56\n0");
}

TEST_F(Sharing, CtestGivesEachTestItsOwnGpu) {
  Write("t/CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.16)
project(t NONE)
enable_testing()
foreach(n 1 2 3 4)
  add_test(NAME t${n} COMMAND lsxpu exec --ctest --sysroot ../root --driver-dir $ENV{BUILD}/tests/fake_driver -- sh -c
    "echo $CUDA_VISIBLE_DEVICES >>../masks; until test $(wc -l <../masks) = 4; do sleep 0.1; done")
  set_tests_properties(t${n} PROPERTIES RESOURCE_GROUPS gpus:1 TIMEOUT 120)
endforeach())");
  EXPECT_EQ(Out("cmake -S t -B b -G Ninja >/dev/null && lsxpu export ctest >gpus.json && ctest "
                "--test-dir b -j 4 --resource-spec-file $PWD/gpus.json >&2 && sort -u masks | grep "
                "-c '^GPU-[^,]*$'"),
            "4");
  EXPECT_THAT(Run("lsxpu exec --ctest -- echo ran"), Refuses("RESOURCE_GROUPS", 125));
}

TEST_F(Sharing, DoctorLeadsWithTheWorstAndSumsUp) {
  Driver("2.remap_failed = 1\n6.temperature = 90");
  EXPECT_THAT(Run("lsxpu doctor").out,
              testing::MatchesRegex("FAIL  cuda:2: .*WARN  cuda:6: .*ok    cuda:0-1,3-5,7: "
                                    "usable.*\n\n1 fail, 1 warn, 6 ok"));
  EXPECT_THAT(Run("CUDA_VISIBLE_DEVICES=0,1 lsxpu doctor").out,
              HasSubstr("6 devices outside this job"));
  EXPECT_THAT(Run("lsxpu doctor --format markdown").out,
              AllOf(HasSubstr("|---|\n| **failure**"), Not(HasSubstr("| ok |"))));
  EXPECT_THAT(Run("lsxpu check gpu 'gpu.temperature < 85'").out,
              testing::StartsWith(
                  "FAIL  gpu.temperature < 85\n      found 90 C on cuda:6; 30 C on cuda:0-5,7"));
}

}  // namespace

}  // namespace lsxpu
