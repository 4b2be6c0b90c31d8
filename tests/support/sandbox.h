#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <ostream>
#include <string>

namespace lsxpu {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct Ran {
  int status = 0;
  // Without its last line end.
  std::string out;
  std::string err;
  std::string command;
};

std::ostream& operator<<(std::ostream& stream, const Ran& ran);

// The status, and text that stdout or stderr holds.
testing::Matcher<Ran> Exits(int status, const std::string& says = "");
// All of stdout, whatever the status.
testing::Matcher<Ran> Prints(const std::string& out);
// The status, nothing on stdout, and text that stderr holds.
testing::Matcher<Ran> Refuses(const std::string& says, int status = 2);

// A temporary folder in which bash runs the real binary, with no visibility variable set.
class Sandbox : public testing::Test {
 protected:
  Sandbox();
  ~Sandbox() override;

  // Runs under `set -o pipefail`. $SOURCE is the source tree, and `await CONDITION` waits until the
  // condition holds.
  Ran Run(const std::string& script) const;
  Ran Lsxpu(const std::string& arguments) const { return Run("lsxpu " + arguments); }
  // The output of a script that must succeed.
  std::string Out(const std::string& script) const;
  // `lsxpu ARGUMENTS --json`, whatever its status, through `jq -cr FILTER`.
  std::string Jq(const std::string& arguments, const std::string& filter) const;
  // For a script in which something hangs. What does not hang takes longer on a slow machine, so
  // the script runs with an ever longer $DEADLINE until it gives what is expected.
  testing::AssertionResult AtDeadline(const std::string& script,
                                      const testing::Matcher<Ran>& expected) const;
  // Goes before a command. `fault` is a variable of tests/fake_driver/stuck_file.cc, with its
  // value.
  static std::string WithFaultyFile(const std::string& fault) {
    return fault +
           " LD_PRELOAD=$BUILD/tests/libstuck_file.so "
           "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 ";
  }
  bool Has(const std::string& program) const { return Run("command -v " + program).status == 0; }

  // Paths are relative to the folder.
  void Write(const std::string& path, const std::string& contents) const;
  void Link(const std::string& path, const std::string& target) const;
  std::filesystem::path Path(const std::string& path) const { return folder_ / path; }

  // From now on `lsxpu` in a script gets these flags too. `command lsxpu` does not, and
  // finds them in the array LSXPU_FLAGS.
  void AddFlags(const std::string& flags) { flags_ += " " + flags; }

 private:
  std::filesystem::path folder_;
  std::string flags_;
};

}  // namespace lsxpu
