#pragma once

#include <future>
#include <vector>

namespace lsxpu {

// Runs `read` on each item in a thread of its own, so that a stuck card holds up no other. Where
// the process may start no thread, an item is read when it is awaited.
template <typename Items, typename Read>
void ReadSideBySide(Items& items, const Read& read) {
  std::vector<std::future<void>> readers;
  for (auto& item : items)
    readers.push_back(std::async(std::launch::async | std::launch::deferred, [&] { read(item); }));
  for (auto& reader : readers) reader.get();
}

}  // namespace lsxpu
