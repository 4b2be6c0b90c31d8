#include "query/product_name.h"

#include <algorithm>
#include <string>
#include <vector>

#include "model/strings.h"

namespace lsxpu {
namespace {

using Parts = std::vector<std::string>;

bool IsAmong(std::string_view words, std::string_view word) {
  return std::ranges::count(Words(words), word) > 0;
}

// A dot stays, as in a MIG profile. So does any character beyond ASCII, but for the trademark
// signs.
Parts PartsOf(std::string_view name) {
  std::string text = ReplaceAll(ReplaceAll(name, "\u00AE", " "), "\u2122", " ");
  std::ranges::replace_if(
      text,
      [](char c) {
        return static_cast<unsigned char>(c) < 0x80 && !IsLetter(c) && !IsDigit(c) && c != '.';
      },
      ' ');
  text = ReplaceAll(text, " gb", "gb");
  Parts parts;
  for (const std::string_view word : Words(text)) {
    // People add and drop these freely.
    if (!IsAmong("nvidia tesla amd intel r tm", word)) parts.emplace_back(word);
  }
  return parts;
}

// Such as "h100" or "4090", and not a size.
bool IsProductNumber(const std::string& part) {
  return std::ranges::any_of(part, IsDigit) && !part.ends_with("gb") && !part.starts_with("sxm") &&
         !part.starts_with("hbm");
}

bool IsSamePart(const std::string& wanted, const std::string& part) {
  return wanted == part || (wanted == "sxm" && part.starts_with(wanted));
}

// Marks the parts of the name that `wanted` has, also where one side runs two together: "RTX4090".
bool Cover(const Parts& wanted, const Parts& parts, std::vector<bool>& covered) {
  for (size_t w = 0; w < wanted.size(); ++w) {
    size_t p = 0;
    for (; p < parts.size(); ++p) {
      if (p + 1 < parts.size() && wanted[w] == parts[p] + parts[p + 1]) {
        covered[p + 1] = true;
        break;
      }
      if (IsSamePart(wanted[w], parts[p])) break;
      if (w + 1 < wanted.size() && wanted[w] + wanted[w + 1] == parts[p]) {
        ++w;
        break;
      }
    }
    if (p == parts.size()) return false;
    covered[p] = true;
  }
  return true;
}

}  // namespace

bool NamesProduct(std::string_view wanted, std::string_view name) {
  const Parts asked = PartsOf(wanted);
  const Parts parts = PartsOf(name);
  if (asked.empty() || asked == parts) return !asked.empty() || wanted == name;
  std::vector<bool> covered(parts.size());
  if (std::ranges::none_of(asked, IsProductNumber) || !Cover(asked, parts, covered)) return false;
  // A suffix makes another product, and so does the word in an "RTX PRO 6000".
  for (size_t i = 1; i < parts.size(); ++i) {
    const bool other = IsAmong("ti super xt xtx gre ada laptop", parts[i]) ||
                       (parts[i] == "pro" && parts[i - 1] == "rtx");
    if (other && covered[i - 1] && !covered[i]) return false;
  }
  return true;
}

}  // namespace lsxpu
