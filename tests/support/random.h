// Seeded inputs for property tests.
#pragma once

#include <google/protobuf/message.h>

#include <random>
#include <string>
#include <vector>

namespace lsxpu {

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  size_t Below(size_t limit) { return engine_() % limit; }
  bool Coin() { return Below(2) == 0; }
  std::string OneOf(const std::vector<std::string>& choices) {
    return choices[Below(choices.size())];
  }

  // Up to `most` of the pieces, end to end.
  std::string Soup(const std::vector<std::string>& pieces, size_t most) {
    std::string text;
    for (size_t count = Below(most + 1); count > 0; --count) text += OneOf(pieces);
    return text;
  }

  // Gives about half of the fields a value, at every depth, with the extremes of each type.
  void Fill(google::protobuf::Message& message);

 private:
  void SetField(google::protobuf::Message& message, const google::protobuf::FieldDescriptor* field);

  std::mt19937_64 engine_;
};

}  // namespace lsxpu
