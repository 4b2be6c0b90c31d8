#include <gtest/gtest.h>

#include "analysis/health/examination.h"
#include "probe/host/kernel_log.h"
#include "support/random.h"

namespace lsxpu {
namespace {

// Or `healthy` alone would pass over a reading that doctor judges.
TEST(HealthChecks, NeedNoTopicThatHealthyLacks) {
  for (const HealthCheck& check : AllHealthChecks()) {
    const Topics lacking =
        TopicsOf(check.fields) - field::kHealthy.topics - Topics{v1::TOPIC_IDENTITY};
    EXPECT_TRUE(lacking.empty() || !check.shows_health) << check.id;
  }
}

TEST(XidLog, CountsEachReportWhateverLiesBetweenThem) {
  Random random(30);
  const std::vector<std::string> noise = {
      "NVRM: ", "Xid (", "PCI:", "0000:5d:00",         "): ", "79",  ",",
      ";",      "\n",    " ",    "fallen off the bus", "-",   "\xff"};
  for (int round = 0; round < 2000; ++round) {
    std::string log;
    const size_t reports = 1 + random.Below(3);
    for (size_t i = 0; i < reports; ++i)
      log += random.Soup(noise, 12) + "\n4,1,5000000,-;NVRM: Xid (PCI:0000:18:00): 48, " +
             random.Soup(noise, 6) + "\n";
    const v1::Device card = ParseKernelLog(log, 12)["0000:18:00.0"];
    ASSERT_EQ(card.xids_size(), 1) << log;
    const v1::Xid& xid = card.xids(0);
    ASSERT_EQ(xid.count(), reports) << log;
    ASSERT_EQ(xid.age(), 7U) << log;
  }
}

}  // namespace

}  // namespace lsxpu
