#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "console.h"
#include "io/ci_report.h"
#include "io/text/verdicts.h"
#include "source.h"

namespace lsxpu {

// The output of the commands that judge each host and sum up. `Report` has `verdict` and
// `problems`, and its rows are what Add takes.
template <typename Report>
class VerdictWriter {
 public:
  VerdictWriter(std::string title, const Options& options, const Source& source, Console& console)
      : title_(std::move(title)),
        format_(options.format.value_or(Format::kText)),
        style_(Console::Style(options)),
        source_(source),
        console_(console),
        report_(console.WriterFor(*Report::descriptor(), options)) {
    if (format_ == Format::kJunit) console.Write(JunitStart(title_));
    if (format_ == Format::kMarkdown) console.Write(MarkdownStart(title_));
  }

  // A test report shows a finding of this severity as failed.
  void FailOn(v1::Severity severity) { fail_on_ = severity; }

  template <typename Row>
  void Add(const v1::Host& host, const std::vector<Row>& rows, Truth verdict) {
    tally_.Add(verdict);
    if (format_ == Format::kText) {
      console_.Write(HostText(rows, source_.fleet(), style_));
    } else if (format_ == Format::kJunit || format_ == Format::kMarkdown) {
      std::vector<TestCase> cases;
      for (const Row& row : rows) cases.push_back(TestCase::Of(row));
      for (TestCase& test : cases) {
        if (test.severity == fail_on_ && format_ == Format::kJunit)
          test.severity = v1::SEVERITY_FAILURE;
      }
      if (format_ == Format::kMarkdown) LeadWithTrouble(cases);
      console_.Write(format_ == Format::kJunit ? JunitSuite(host.name(), cases)
                                               : MarkdownRows(host.name(), cases));
    } else {
      for (const Row& row : rows) report_.Add(row);
    }
  }

  Truth Finish() {
    if (format_ == Format::kJunit) {
      console_.Write(JunitEnd());
    } else if (format_ == Format::kMarkdown) {
      console_.Write(MarkdownEnd(tally_.Summary()));
    } else if (format_ != Format::kText) {
      Report rest;
      rest.set_verdict(VerdictOf(tally_.Overall()));
      *rest.mutable_problems() = source_.problems();
      report_.Finish(rest);
    } else if (source_.fleet()) {
      console_.Write(tally_.Summary() + "\n");
    }
    return tally_.Overall();
  }

 private:
  // A job summary has room only for what needs attention, and for one host's requirements.
  void LeadWithTrouble(std::vector<TestCase>& cases) const {
    const bool every_row = !source_.fleet() && !std::is_same_v<Report, v1::DoctorReport>;
    const v1::Severity least = source_.fleet() ? v1::SEVERITY_WARNING : v1::SEVERITY_INFO;
    if (!every_row)
      std::erase_if(cases, [&](const TestCase& test) { return test.severity < least; });
    std::ranges::stable_sort(cases, std::greater(), &TestCase::severity);
  }

  std::string title_;
  Format format_;
  TextStyle style_;
  const Source& source_;
  Console& console_;
  ReportWriter report_;
  HostTally tally_;
  v1::Severity fail_on_ = v1::SEVERITY_FAILURE;
};

}  // namespace lsxpu
