// The ways in which people write a product.
#include <gtest/gtest.h>

#include <string>
#include <tuple>
#include <vector>

#include "model/fields.h"
#include "query/spelling.h"

namespace lsxpu {
namespace {

bool Names(const std::string& literal, const std::string& model) {
  return IsMeant(field::kModel, model, SpellAsRecorded(field::kModel, literal));
}

TEST(ProductNames, ItsNumberWithAnyOfItsOtherWordsNamesIt) {
  for (const std::string literal : {"A100", "NVIDIA A100", "Tesla A100", "A100-SXM4-80GB",
                                    "A100 80GB", "a100 80 GB", "A100 SXM"})
    EXPECT_TRUE(Names(literal, "NVIDIA A100-SXM4-80GB")) << literal;
  EXPECT_TRUE(Names("NVIDIA T4", "Tesla T4"));
  EXPECT_TRUE(Names("RTX4090", "NVIDIA GeForce RTX 4090"));
  EXPECT_TRUE(Names("TITAN V", "NVIDIA TITAN V"));
  EXPECT_TRUE(Names("Intel Arc A770", "Intel(R) Arc(TM) A770 Graphics"));
}

TEST(ProductNames, AnotherNumberSizeOrSuffixDoesNot) {
  for (const std::string literal : {"A10", "A1000", "A100 40GB", "A100 PCIe", "80GB", "NVIDIA"})
    EXPECT_FALSE(Names(literal, "NVIDIA A100-SXM4-80GB")) << literal;
  EXPECT_FALSE(Names("A10", "NVIDIA A10G"));
  EXPECT_FALSE(Names("RTX 4070", "NVIDIA GeForce RTX 4070 Ti"));
  EXPECT_FALSE(Names("RTX 4070 Ti", "NVIDIA GeForce RTX 4070 Ti SUPER"));
  EXPECT_FALSE(Names("RTX 6000", "NVIDIA RTX PRO 6000 Blackwell"));
}

TEST(ProductNames, PastedSpacesAndDashesAreThoseOfAKeyboard) {
  for (const std::string literal :
       {"NVIDIA\u00A0A100", "A100\u2011SXM4\u201380GB", "A1\u200B00", "\uFEFFA100\u202F80GB"})
    EXPECT_TRUE(Names(literal, "NVIDIA A100-SXM4-80GB")) << literal;
  EXPECT_EQ(SpellAsPart("A100\u2013SXM"), "a100-sxm");
}

}  // namespace
}  // namespace lsxpu
