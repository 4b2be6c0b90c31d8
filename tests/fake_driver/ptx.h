// Runs PTX, as far as the kernels of `lsxpu test` use it. Anything else is refused, so a kernel
// that needs more has to be added here.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace fake {

// Both throw for an address that is not mapped.
class Bus {
 public:
  Bus() = default;
  Bus(const Bus&) = delete;
  Bus& operator=(const Bus&) = delete;
  virtual ~Bus() = default;
  virtual uint64_t Load(uint64_t address, size_t bytes) = 0;
  virtual void Store(uint64_t address, size_t bytes, uint64_t value) = 0;
};

struct Block {
  uint32_t index;
  uint32_t count;
  uint32_t threads;
  uint32_t sm;
  // The result of this instruction has its lowest bit flipped.
  std::string miscounts;
};

class Kernel {
 public:
  // By their names. Throws std::exception for what it does not understand.
  static std::map<std::string, Kernel> Parse(const std::string& ptx);

  // As cuLaunchKernel gets them, which must not keep the pointers.
  std::vector<uint64_t> TakeArguments(void** arguments) const;
  void Run(const Block& block, std::vector<uint64_t> start, Bus& bus) const;

 private:
  using Operation = uint64_t (*)(uint64_t, uint64_t, uint64_t);
  enum class Kind : uint8_t { kCompute, kLoad, kStore, kBranch, kReturn };

  struct Instruction {
    std::string name;
    Kind kind = Kind::kCompute;
    Operation operation = nullptr;
    size_t bytes = 0;
    // Slots, the result's first. An address takes two, for its base and its offset.
    std::array<size_t, 4> operands = {};
  };

  size_t SlotOf(const std::string& operand);
  void AddStatement(const std::string& line);

  std::vector<Instruction> code_;
  // Registers, parameters, labels and constants alike.
  std::map<std::string, size_t> slots_;
  std::vector<uint64_t> initial_;
  // The slot and size of each.
  std::vector<std::pair<size_t, size_t>> parameters_;
};

}  // namespace fake
