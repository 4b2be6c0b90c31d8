#pragma once

namespace lsxpu {

// Has a signal that ends this process remove the file first. The text must stay valid until the
// next call, and null forgets it.
void RemoveOnSignal(const char* path);

}  // namespace lsxpu
