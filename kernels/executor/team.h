// Parallel loops on XLA's own thread pool.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace jax_bridge {

using Clock = std::chrono::steady_clock;

// A lock for sections of a few instructions, where sleeping would cost more than the section.
class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_{false};
};

// The caller of a loop takes items too, and waits only for items that have started: a task
// queued on a busy pool may never start. Helpers are pool tasks that serve any open loop.
class Team {
 public:
  // Lends `pool` to the loops that this thread starts while the object lives.
  class Call {
   public:
    explicit Call(xla::ffi::ThreadPool& pool) {
      pool_ = &pool;
      threads_ = std::max<int>(1, pool.num_threads());
      ++Get().calls_;
    }
    ~Call() {
      --Get().calls_;
      pool_ = nullptr;
      threads_ = 1;
    }
  };

  static Team& Get() {
    static Team* team = new Team;  // never destroyed: helpers may outlive main()
    return *team;
  }
  static int threads() { return threads_; }
  static bool in_loop() { return in_loop_; }
  bool idle() const { return calls_ == 0; }

  void For(int count, const std::function<void(int)>& body) {
    if (count <= 1 || threads_ == 1 || in_loop_) {
      for (int item = 0; item < count; ++item) body(item);
      return;
    }
    auto loop = std::make_shared<Loop>(count, body);
    int missing;
    {
      std::lock_guard guard(lock_);
      open_.push_back(loop);
      missing = std::max(0, std::min(count, threads_) - 1 - helpers_);
      helpers_ += missing;
      ++opened_;
    }
    while (missing--) pool_->Schedule([this] { Help(); });
    loop->Work();
    {
      std::lock_guard guard(lock_);
      open_.erase(std::find(open_.begin(), open_.end(), loop));
    }
    while (loop->done.load(std::memory_order_acquire) < count) std::this_thread::yield();
    if (loop->failure) std::rethrow_exception(loop->failure);
  }

 private:
  // Waking a pool thread takes as long as a small kernel, so a helper waits for the next loop:
  // briefly between calls, when XLA may want the core, and longer while a call is running.
  static constexpr std::chrono::microseconds kWaitBetweenCalls{50}, kWaitInCall{2000};

  struct Loop {
    Loop(int count, const std::function<void(int)>& body) : count(count), body(body) {}

    void Work() {
      in_loop_ = true;
      for (int item; (item = next++) < count; done.fetch_add(1, std::memory_order_release)) {
        try {
          body(item);
        } catch (...) {
          if (!failed.exchange(true)) failure = std::current_exception();
        }
      }
      in_loop_ = false;
    }

    const int count;
    const std::function<void(int)>& body;
    std::atomic<int> next{0}, done{0};
    std::atomic<bool> failed{false};
    std::exception_ptr failure;
  };

  void Help() {
    for (bool patient = true;;) {
      std::shared_ptr<Loop> loop;
      uint64_t seen;
      {
        std::lock_guard guard(lock_);
        seen = opened_;
        for (auto& open : open_)
          if (open->next < open->count) loop = open;
        if (!loop && !patient) return void(--helpers_);
      }
      if (loop) loop->Work();
      patient = loop || AwaitLoop(seen);
    }
  }

  bool AwaitLoop(uint64_t seen) const {
    const auto start = Clock::now();
    for (auto busy = start; opened_ == seen; std::this_thread::yield()) {
      const auto now = Clock::now();
      if (!idle()) busy = now;
      if (now - busy > kWaitBetweenCalls || now - start > kWaitInCall) return false;
    }
    return true;
  }

  static inline thread_local xla::ffi::ThreadPool* pool_ = nullptr;
  static inline thread_local int threads_ = 1;
  static inline thread_local bool in_loop_ = false;
  SpinLock lock_;
  std::vector<std::shared_ptr<Loop>> open_;
  int helpers_ = 0;
  std::atomic<uint64_t> opened_{0};
  std::atomic<int> calls_{0};
};

}  // namespace jax_bridge
