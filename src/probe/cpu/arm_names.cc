#include "probe/cpu/arm_names.h"

#include <fmt/format.h>

#include <array>
#include <string_view>

namespace lsxpu {
namespace {

struct ArmImplementer {
  unsigned implementer;
  std::string_view name;
};

struct ArmCore {
  unsigned implementer;
  unsigned part;
  std::string_view name;
};

constexpr auto kArmImplementers = std::to_array<ArmImplementer>({
    {0x41, "ARM"},
    {0x42, "Broadcom"},
    {0x43, "Cavium"},
    {0x46, "Fujitsu"},
    {0x48, "HiSilicon"},
    {0x4e, "NVIDIA"},
    {0x50, "APM"},
    {0x51, "Qualcomm"},
    {0x53, "Samsung"},
    {0x56, "Marvell"},
    {0x61, "Apple"},
    {0x6d, "Microsoft"},
    {0x70, "Phytium"},
    {0xc0, "Ampere"},
});

constexpr auto kArmCores = std::to_array<ArmCore>({
    {0x41, 0xc05, "Cortex-A5"},        {0x41, 0xc07, "Cortex-A7"},
    {0x41, 0xc08, "Cortex-A8"},        {0x41, 0xc09, "Cortex-A9"},
    {0x41, 0xc0e, "Cortex-A17"},       {0x41, 0xc0f, "Cortex-A15"},
    {0x41, 0xd01, "Cortex-A32"},       {0x41, 0xd02, "Cortex-A34"},
    {0x41, 0xd03, "Cortex-A53"},       {0x41, 0xd04, "Cortex-A35"},
    {0x41, 0xd05, "Cortex-A55"},       {0x41, 0xd06, "Cortex-A65"},
    {0x41, 0xd07, "Cortex-A57"},       {0x41, 0xd08, "Cortex-A72"},
    {0x41, 0xd09, "Cortex-A73"},       {0x41, 0xd0a, "Cortex-A75"},
    {0x41, 0xd0b, "Cortex-A76"},       {0x41, 0xd0c, "Neoverse-N1"},
    {0x41, 0xd0d, "Cortex-A77"},       {0x41, 0xd0e, "Cortex-A76AE"},
    {0x41, 0xd40, "Neoverse-V1"},      {0x41, 0xd41, "Cortex-A78"},
    {0x41, 0xd42, "Cortex-A78AE"},     {0x41, 0xd43, "Cortex-A65AE"},
    {0x41, 0xd44, "Cortex-X1"},        {0x41, 0xd46, "Cortex-A510"},
    {0x41, 0xd47, "Cortex-A710"},      {0x41, 0xd48, "Cortex-X2"},
    {0x41, 0xd49, "Neoverse-N2"},      {0x41, 0xd4a, "Neoverse-E1"},
    {0x41, 0xd4b, "Cortex-A78C"},      {0x41, 0xd4c, "Cortex-X1C"},
    {0x41, 0xd4d, "Cortex-A715"},      {0x41, 0xd4e, "Cortex-X3"},
    {0x41, 0xd4f, "Neoverse-V2"},      {0x41, 0xd80, "Cortex-A520"},
    {0x41, 0xd81, "Cortex-A720"},      {0x41, 0xd82, "Cortex-X4"},
    {0x41, 0xd83, "Neoverse-V3AE"},    {0x41, 0xd84, "Neoverse-V3"},
    {0x41, 0xd85, "Cortex-X925"},      {0x41, 0xd87, "Cortex-A725"},
    {0x41, 0xd88, "Cortex-A520AE"},    {0x41, 0xd89, "Cortex-A720AE"},
    {0x41, 0xd8a, "C1-Nano"},          {0x41, 0xd8b, "C1-Pro"},
    {0x41, 0xd8c, "C1-Ultra"},         {0x41, 0xd8e, "Neoverse-N3"},
    {0x41, 0xd8f, "Cortex-A320"},      {0x41, 0xd90, "C1-Premium"},
    {0x42, 0x516, "ThunderX2"},        {0x43, 0x0a1, "ThunderX"},
    {0x43, 0x0af, "ThunderX2"},        {0x46, 0x001, "A64FX"},
    {0x46, 0x003, "MONAKA"},           {0x48, 0xd01, "Kunpeng-920"},
    {0x4e, 0x000, "Denver"},           {0x4e, 0x003, "Denver-2"},
    {0x4e, 0x004, "Carmel"},           {0x4e, 0x010, "Olympus"},
    {0x50, 0x000, "X-Gene"},           {0x51, 0x001, "Oryon"},
    {0x51, 0x800, "Kryo-2XX-Gold"},    {0x51, 0x801, "Kryo-2XX-Silver"},
    {0x51, 0x802, "Kryo-3XX-Gold"},    {0x51, 0x803, "Kryo-3XX-Silver"},
    {0x51, 0x804, "Kryo-4XX-Gold"},    {0x51, 0x805, "Kryo-4XX-Silver"},
    {0x51, 0xc00, "Falkor"},           {0x61, 0x022, "Icestorm-M1"},
    {0x61, 0x023, "Firestorm-M1"},     {0x61, 0x024, "Icestorm-M1-Pro"},
    {0x61, 0x025, "Firestorm-M1-Pro"}, {0x61, 0x028, "Icestorm-M1-Max"},
    {0x61, 0x029, "Firestorm-M1-Max"}, {0x61, 0x032, "Blizzard-M2"},
    {0x61, 0x033, "Avalanche-M2"},     {0x61, 0x034, "Blizzard-M2-Pro"},
    {0x61, 0x035, "Avalanche-M2-Pro"}, {0x61, 0x038, "Blizzard-M2-Max"},
    {0x61, 0x039, "Avalanche-M2-Max"}, {0x6d, 0xd49, "Azure-Cobalt-100"},
    {0x70, 0x662, "FTC662"},           {0x70, 0x663, "FTC663"},
    {0x70, 0x862, "FTC862"},           {0xc0, 0xac3, "Ampere-1"},
    {0xc0, 0xac4, "Ampere-1A"},        {0xc0, 0xac5, "Ampere-1B"},
});

}  // namespace

std::string ArmVendorName(unsigned implementer) {
  for (const ArmImplementer& known : kArmImplementers) {
    if (known.implementer == implementer) return std::string(known.name);
  }
  return fmt::format("{:#04x}", implementer);
}

std::string ArmCoreName(unsigned implementer, unsigned part) {
  for (const ArmCore& known : kArmCores) {
    if (known.implementer == implementer && known.part == part) return std::string(known.name);
  }
  return fmt::format("implementer {:#04x} part {:#05x}", implementer, part);
}

}  // namespace lsxpu
