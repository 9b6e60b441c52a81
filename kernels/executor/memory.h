// Working memory that is kept between calls, so that its pages fault only once.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <vector>

namespace jax_bridge {

constexpr size_t kHugePage = size_t{2} << 20;

// Asks for huge pages under a buffer. First touching them is several times faster.
inline void AdviseHugePages(void* data, size_t bytes) {
  if (bytes < kHugePage / 2) return;
  const auto address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = address & ~(kHugePage - 1);
  const uintptr_t end = (address + bytes + kHugePage - 1) & ~(kHugePage - 1);
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
}

// Holds no more blocks than were ever in use at once. Not thread-safe.
class Blocks {
 public:
  ~Blocks() {
    for (char* block : spare_) std::free(block - kHeader);
  }

  // Returns null when memory has run out.
  char* Take(size_t bytes) {
    for (auto at = spare_.rbegin(); at != spare_.rend(); ++at) {  // the warmest first
      if (char* block = *at; Size(block) >= bytes) {
        spare_.erase(std::next(at).base());
        return block;
      }
    }
    if (!spare_.empty()) {
      std::free(spare_.back() - kHeader);
      spare_.pop_back();
    }
    void* memory;
    const size_t total = bytes + 2 * kHeader;  // Halide may read a little past either end
    if (posix_memalign(&memory, total < kHugePage / 2 ? kHeader : kHugePage, total)) return nullptr;
    AdviseHugePages(memory, total);
    char* block = static_cast<char*>(memory) + kHeader;
    Size(block) = bytes;
    return block;
  }

  void Give(char* block) { spare_.push_back(block); }

 private:
  static constexpr size_t kHeader = 128;  // also the alignment that Halide assumes
  static size_t& Size(char* block) { return *reinterpret_cast<size_t*>(block - kHeader); }
  std::vector<char*> spare_;
};

}  // namespace jax_bridge
