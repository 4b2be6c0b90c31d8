#include "ptx.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <sstream>
#include <stdexcept>

namespace fake {
namespace {

using U = uint64_t;

uint32_t Low(U value) { return static_cast<uint32_t>(value); }
float Single(U value) { return std::bit_cast<float>(Low(value)); }
double Double(U value) { return std::bit_cast<double>(value); }
U Bits(float value) { return std::bit_cast<uint32_t>(value); }
U Bits(double value) { return std::bit_cast<U>(value); }

const std::map<std::string, U (*)(U, U, U)>& Operations() {
  static const std::map<std::string, U (*)(U, U, U)> kOperations = {
      {"mov", [](U a, U, U) { return a; }},
      {"high_half", [](U a, U, U) { return a >> 32U; }},
      {"cvt.u32.u64", [](U a, U, U) -> U { return Low(a); }},
      {"cvt.u64.u32", [](U a, U, U) -> U { return Low(a); }},
      {"cvt.rn.f32.u32", [](U a, U, U) { return Bits(static_cast<float>(Low(a))); }},
      {"cvt.rn.f64.u32", [](U a, U, U) { return Bits(static_cast<double>(Low(a))); }},
      {"add.s32", [](U a, U b, U) -> U { return Low(a + b); }},
      {"add.s64", [](U a, U b, U) { return a + b; }},
      {"add.rn.f32", [](U a, U b, U) { return Bits(Single(a) + Single(b)); }},
      {"add.rn.f64", [](U a, U b, U) { return Bits(Double(a) + Double(b)); }},
      {"mul.lo.s32", [](U a, U b, U) -> U { return Low(a * b); }},
      {"mul.lo.s64", [](U a, U b, U) { return a * b; }},
      {"mul.wide.u32", [](U a, U b, U) { return U{Low(a)} * Low(b); }},
      {"mul.rn.f32", [](U a, U b, U) { return Bits(Single(a) * Single(b)); }},
      {"mul.rn.f64", [](U a, U b, U) { return Bits(Double(a) * Double(b)); }},
      {"mad.lo.s32", [](U a, U b, U c) -> U { return Low((a * b) + c); }},
      {"shr.u32", [](U a, U b, U) -> U { return b < 32 ? Low(a) >> b : 0; }},
      {"xor.b32", [](U a, U b, U) -> U { return Low(a ^ b); }},
      {"xor.b64", [](U a, U b, U) { return a ^ b; }},
      {"setp.ne.s32", [](U a, U b, U) { return static_cast<U>(Low(a) != Low(b)); }},
      {"setp.ge.u32", [](U a, U b, U) { return static_cast<U>(Low(a) >= Low(b)); }},
      {"setp.lt.u32", [](U a, U b, U) { return static_cast<U>(Low(a) < Low(b)); }},
      {"setp.eq.s64", [](U a, U b, U) { return static_cast<U>(a == b); }},
      {"selp.u32", [](U a, U b, U c) { return c != 0 ? a : b; }}};
  return kOperations;
}

std::vector<std::string> Tokens(std::string line) {
  std::ranges::replace_if(
      line, [](char c) { return std::strchr(",;[]+{}()@", c) != nullptr; }, ' ');
  std::istringstream stream(line);
  std::vector<std::string> tokens;
  for (std::string token; stream >> token;) tokens.push_back(token);
  return tokens;
}

size_t SizeOf(const std::string& type) { return std::stoul(type.substr(type.size() - 2)) / 8; }

}  // namespace

size_t Kernel::SlotOf(const std::string& operand) {
  const auto [slot, fresh] = slots_.try_emplace(operand, initial_.size());
  if (!fresh) return slot->second;
  // A register that is read before it is written holds rubbish.
  U value = 0xdeadbeefdeadbeef;
  if (operand.starts_with("0f") || operand.starts_with("0d")) {
    value = std::stoull(operand.substr(2), nullptr, 16);
  } else if (operand[0] == '-' || std::isdigit(operand[0]) != 0) {
    value = static_cast<U>(std::stoll(operand));
  }
  initial_.push_back(value);
  return slot->second;
}

void Kernel::AddStatement(const std::string& line) {
  std::vector<std::string> words = Tokens(line);
  if (line.find("{tmp,") != std::string::npos) words = {"high_half", words.at(5), words.at(6)};
  if (words.size() == 3 && words[1] == "bra") std::swap(words[0], words[1]);
  const std::string name = words.at(0);
  if (name == ".param") parameters_.emplace_back(SlotOf(words.at(2)), SizeOf(words[1]));
  if (name.ends_with(':')) {
    const size_t label = SlotOf(name.substr(0, name.size() - 1));
    initial_[label] = code_.size();
  }
  if (name.starts_with('.') || name.ends_with(':')) return;

  Instruction instruction = {name};
  if (name.starts_with("ld.global") || name.starts_with("st.global")) {
    const bool loads = name[0] == 'l';
    if (words.size() == 3) words.insert(loads ? words.end() : words.end() - 1, "0");
    instruction = {name, loads ? Kind::kLoad : Kind::kStore, nullptr, SizeOf(name)};
  } else if (name == "bra" && words.size() == 3) {
    instruction.kind = Kind::kBranch;
  } else if (name == "ret") {
    instruction.kind = Kind::kReturn;
  } else {
    const bool moves =
        name.starts_with("mov.") || name.starts_with("ld.param") || name.starts_with("cvta.");
    instruction.operation = Operations().at(moves ? "mov" : name);
  }
  for (size_t i = 1; i < words.size(); ++i) instruction.operands.at(i - 1) = SlotOf(words[i]);
  code_.push_back(instruction);
}

std::map<std::string, Kernel> Kernel::Parse(const std::string& ptx) {
  std::map<std::string, Kernel> kernels;
  Kernel* current = nullptr;
  std::istringstream lines(ptx);
  for (std::string line; std::getline(lines, line);) {
    line.erase(std::min(line.size(), line.find("//")));
    const std::vector<std::string> words = Tokens(line);
    if (words.size() == 3 && words[1] == ".entry") {
      current = &kernels[words[2]];
      for (const char* special : {"%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x", "%smid"})
        current->SlotOf(special);
    } else if (current != nullptr && !words.empty()) {
      current->AddStatement(line);
    }
  }
  if (kernels.empty()) throw std::invalid_argument("no kernel");
  return kernels;
}

std::vector<uint64_t> Kernel::TakeArguments(void** arguments) const {
  std::vector<U> start = initial_;
  for (const auto& [slot, bytes] : parameters_) {
    start[slot] = 0;
    std::memcpy(&start[slot], *arguments++, bytes);
  }
  return start;
}

void Kernel::Run(const Block& block, std::vector<uint64_t> start, Bus& bus) const {
  std::ranges::copy(std::array{0U, block.threads, block.index, block.count, block.sm},
                    start.begin());
  std::vector<U> flips;
  for (const Instruction& instruction : code_)
    flips.push_back(instruction.name == block.miscounts ? 1 : 0);
  std::vector<U> slots;
  for (uint32_t thread = 0; thread < block.threads; ++thread) {
    slots = start;
    slots[0] = thread;
    for (size_t next = 0; code_[next].kind != Kind::kReturn;) {
      const Instruction& now = code_[next];
      const auto [a, b, c, d] = now.operands;
      const U flip = flips[next++];
      if (now.kind == Kind::kCompute) slots[a] = now.operation(slots[b], slots[c], slots[d]) ^ flip;
      if (now.kind == Kind::kLoad) slots[a] = bus.Load(slots[b] + slots[c], now.bytes);
      if (now.kind == Kind::kStore) bus.Store(slots[a] + slots[b], now.bytes, slots[c]);
      if (now.kind == Kind::kBranch && slots[a] != 0) next = slots[b];
    }
  }
}

}  // namespace fake
