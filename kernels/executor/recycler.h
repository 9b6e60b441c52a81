// Keeps XLA's large buffers from one run of a program to the next.
//
// XLA's CPU client takes a run's temporaries and results from posix_memalign, and JAX has no way to
// give it another allocator. glibc returns large blocks to the system when they are freed, so every
// run would fault in and clear all its pages again. Tuning glibc would affect the whole process.
// Instead, jaxlib's own two imports are pointed here. Every block stays an ordinary malloc block.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <list>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <utility>

#include "memory.h"

namespace jax_bridge {

class Recycler {
 public:
  // Starts to keep the blocks that the library which holds `code` frees.
  static void Install(const void* code) {
    if (const char* wanted = std::getenv("JAX_BRIDGE_RECYCLE"); wanted && *wanted == '0') return;
    const auto unlock = [] { Get().lock_.unlock(); };
    pthread_atfork([] { Get().lock_.lock(); }, unlock, unlock);
    Redirect(code, "free", reinterpret_cast<void*>(Free));
    Redirect(code, "posix_memalign", reinterpret_cast<void*>(Allocate));
  }

 private:
  static constexpr size_t kSmallest = 128 << 10;  // glibc keeps smaller blocks itself
  // A block that lies unused for this many rounds is freed, so an idle process holds none.
  static constexpr int kRounds = 4;
  static constexpr std::chrono::milliseconds kRound{500};

  struct Block {
    void* start;
    size_t bytes;
    int age = 0;  // in rounds of Expire
  };

  static Recycler& Get() {
    static Recycler* recycler = new Recycler;  // never destroyed: XLA frees buffers at exit
    return *recycler;
  }

  static int Allocate(void** start, size_t alignment, size_t bytes) {
    if (bytes < kSmallest) return posix_memalign(start, alignment, bytes);
    return Get().Lend(start, alignment, bytes);
  }

  static void Free(void* start) {
    if (malloc_usable_size(start) < kSmallest || !Get().Keep(start)) std::free(start);
  }

  int Lend(void** start, size_t alignment, size_t bytes) {
    std::lock_guard guard(lock_);
    const auto found = std::find_if(kept_.begin(), kept_.end(), [&](const Block& block) {
      return block.bytes == bytes && reinterpret_cast<uintptr_t>(block.start) % alignment == 0;
    });
    if (found != kept_.end()) {
      *start = found->start;
      kept_.erase(found);
      kept_bytes_ -= bytes;
    } else {
      // Keeping blocks may add a quarter to the most that was needed at once.
      most_bytes_ = std::max(most_bytes_, lent_bytes_ + bytes);
      while (lent_bytes_ + bytes + kept_bytes_ > most_bytes_ + most_bytes_ / 4) DropOldest();
      while (const int error = posix_memalign(start, alignment, bytes)) {
        if (kept_.empty()) return error;
        DropOldest();
      }
      AdviseHugePages(*start, bytes);
    }
    lent_bytes_ += bytes - std::exchange(lent_[*start], bytes);
    most_bytes_ = std::max(most_bytes_, lent_bytes_);
    return 0;
  }

  bool Keep(void* start) {
    std::lock_guard guard(lock_);
    const auto loan = lent_.extract(start);
    if (!loan) return false;
    lent_bytes_ -= loan.mapped();
    // If another library freed the block that was lent, this is a different one.
    if (malloc_usable_size(start) < loan.mapped()) return false;
    if (!expiring_) {
      pthread_t thread;
      if (pthread_create(&thread, nullptr, Expire, nullptr)) return false;
      pthread_detach(thread);
      expiring_ = true;
    }
    kept_.push_front({start, loan.mapped()});
    kept_bytes_ += loan.mapped();
    return true;
  }

  void DropOldest() {
    std::free(kept_.back().start);
    kept_bytes_ -= kept_.back().bytes;
    kept_.pop_back();
  }

  // A thread that lives for as long as any block is kept.
  static void* Expire(void*) {
    for (Recycler& self = Get();;) {
      std::this_thread::sleep_for(kRound);
      std::lock_guard guard(self.lock_);
      for (Block& block : self.kept_) ++block.age;
      while (!self.kept_.empty() && self.kept_.back().age >= kRounds) self.DropOldest();
      if (self.kept_.empty()) {
        self.most_bytes_ = self.lent_bytes_;
        self.expiring_ = false;
        return nullptr;
      }
    }
  }

  // Makes the calls of one library to the imported function `name` go to `replacement`. A library
  // that was linked to bind on loading has a read-only table, and is left alone.
  static void Redirect(const void* code, const char* name, void* replacement) {
    Dl_info info;
    link_map* library;
    if (!dladdr1(code, &info, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP)) return;
    std::unordered_map<ElfW(Sxword), ElfW(Addr)> tags;
    for (const ElfW(Dyn)* each = library->l_ld; each->d_tag != DT_NULL; ++each)
      tags[each->d_tag] = each->d_un.d_ptr;
    if (tags.count(DT_BIND_NOW) || tags[DT_FLAGS] & DF_BIND_NOW || tags[DT_FLAGS_1] & DF_1_NOW ||
        tags[DT_PLTREL] != DT_RELA || tags[DT_JMPREL] < library->l_addr)
      return;
    const auto* imports = reinterpret_cast<const ElfW(Rela)*>(tags[DT_JMPREL]);
    const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(tags[DT_SYMTAB]);
    const auto* names = reinterpret_cast<const char*>(tags[DT_STRTAB]);
    for (size_t i = 0; i < tags[DT_PLTRELSZ] / sizeof *imports; ++i)
      if (!std::strcmp(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name, name))
        __atomic_store_n(reinterpret_cast<void**>(library->l_addr + imports[i].r_offset),
                         replacement, __ATOMIC_RELEASE);
  }

  std::mutex lock_;
  std::unordered_map<void*, size_t> lent_;
  std::list<Block> kept_;  // the latest first
  size_t lent_bytes_ = 0, kept_bytes_ = 0, most_bytes_ = 0;
  bool expiring_ = false;
};

}  // namespace jax_bridge
