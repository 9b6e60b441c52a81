// Parallel loops on XLA's own thread pool.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace jax_bridge {

using Clock = std::chrono::steady_clock;

// One turn of a busy wait. The first turns keep the core, since yielding is a system call.
inline void Relax(int turn) {
  if (turn > 256) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

// Moves this thread off a core, and leaves it free to run wherever it could before.
inline void LeaveCore(int core) {
  cpu_set_t allowed, others;
  if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed)) return;
  others = allowed;
  CPU_CLR(core, &others);
  if (!sched_setaffinity(0, sizeof others, &others)) sched_setaffinity(0, sizeof allowed, &allowed);
}

// A lock for sections of a few instructions, where sleeping would cost more than the section.
class SpinLock {
 public:
  void lock() {
    for (int turn = 0; held_.exchange(true, std::memory_order_acquire); ++turn) Relax(turn);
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
  static void Rehearse(int threads, bool backwards) { threads_ = threads, backwards_ = backwards; }

  void For(int count, const std::function<void(int)>& body) {
    if (count <= 1 || threads_ == 1 || in_loop_) {
      for (int item = 0; item < count; ++item) body(item);
      return;
    }
    if (!pool_) {  // a rehearsal
      const std::function<void(int)> turned = [&](int item) { body(count - 1 - item); };
      Loop alone(count, 1, backwards_ ? turned : body);
      alone.Work(0);
      return alone.failure ? std::rethrow_exception(alone.failure) : void();
    }
    auto loop = std::make_shared<Loop>(count, std::min(count, threads_), body);
    int missing;
    bool crowded;
    {
      std::lock_guard guard(lock_);
      open_.push_back(loop);
      missing = std::max(0, std::min(count, threads_) - 1 - helpers_);
      helpers_ += missing;
      crowded = missing || std::any_of(cores_.begin(), cores_.end(),
                                       [&](auto& seat) { return seat.second == loop->core; });
      ++opened_;
    }
    while (missing--) pool_->Schedule([this] { Help(); });
    // Linux often wakes a thread on a core that is in use, and takes milliseconds to move it.
    // A helper that waits behind the caller gets a turn here, in which it moves itself.
    if (crowded) std::this_thread::yield();
    loop->Work(0);
    {
      std::lock_guard guard(lock_);
      open_.erase(std::find(open_.begin(), open_.end(), loop));
    }
    for (int turn = 0; loop->done.load(std::memory_order_acquire) < count; ++turn) Relax(turn);
    if (loop->failure) std::rethrow_exception(loop->failure);
  }

 private:
  // Waking a pool thread takes as long as a small kernel, so a helper waits for the next loop:
  // briefly between calls, when XLA may want the core, and longer while a call is running.
  static constexpr std::chrono::microseconds kWaitBetweenCalls{50}, kWaitInCall{2000};

  // Each seat has its own run of items, so a thread takes the same part of every layer's tensors
  // and finds it in its cache. A thread that has finished takes from the far end of another run.
  class Loop {
   public:
    Loop(int count, int seats, const std::function<void(int)>& body) : runs_(seats), body_(body) {
      for (int64_t seat = 0; seat < seats; ++seat)
        runs_[seat].left = Span{int(seat * count / seats), int((seat + 1) * count / seats)};
    }

    void Work(int seat) {
      in_loop_ = true;
      int finished = 0;
      for (size_t turn = 0; turn < runs_.size(); ++turn) {
        Run& run = runs_[(seat + turn) % runs_.size()];
        for (int item; (item = run.Take(turn == 0)) >= 0; ++finished) {
          try {
            body_(item);
          } catch (...) {
            if (!failed_.exchange(true)) failure = std::current_exception();
          }
        }
      }
      in_loop_ = false;
      drained = true;
      done.fetch_add(finished, std::memory_order_release);
    }

    const int core = sched_getcpu();  // the caller's
    std::atomic<bool> drained{false};
    std::atomic<int> done{0};
    std::exception_ptr failure;

   private:
    struct alignas(8) Span {
      int begin, end;
    };
    struct alignas(128) Run {  // a cache line each
      int Take(bool first) {
        for (Span now = left.load(std::memory_order_relaxed); now.begin < now.end;)
          if (left.compare_exchange_weak(now, Span{now.begin + first, now.end - !first}))
            return first ? now.begin : now.end - 1;
        return -1;
      }
      std::atomic<Span> left;
    };

    std::vector<Run> runs_;
    const std::function<void(int)>& body_;
    std::atomic<bool> failed_{false};
  };

  void Help() {
    int seat = 0;  // the caller's; a helper takes the lowest that is free
    for (bool patient = true;;) {
      std::shared_ptr<Loop> loop;
      uint64_t seen;
      {
        std::lock_guard guard(lock_);
        seen = opened_;
        if (!seat)
          while (cores_.count(++seat)) continue;
        cores_[seat] = sched_getcpu();
        for (auto& open : open_)
          if (!open->drained) loop = open;
        if (!loop && !patient) return cores_.erase(seat), void(--helpers_);
      }
      if (loop && loop->core == sched_getcpu()) LeaveCore(loop->core);
      if (loop) loop->Work(seat);
      patient = loop || AwaitLoop(seen);
    }
  }

  bool AwaitLoop(uint64_t seen) const {
    const auto start = Clock::now();
    auto busy = start;
    for (int turn = 1; opened_ == seen; Relax(turn++)) {
      if (turn % 32) continue;  // reading calls_ takes its cache line from the caller
      const auto now = Clock::now();
      if (!idle()) busy = now;
      if (now - busy > kWaitBetweenCalls || now - start > kWaitInCall) return false;
    }
    return true;
  }

  static inline thread_local xla::ffi::ThreadPool* pool_ = nullptr;
  static inline thread_local int threads_ = 1;
  static inline thread_local bool in_loop_ = false, backwards_ = false;
  SpinLock lock_;
  std::vector<std::shared_ptr<Loop>> open_;
  int helpers_ = 0;
  std::map<int, int> cores_;  // by seat, where each helper last was
  alignas(128) std::atomic<uint64_t> opened_{0};
  alignas(128) std::atomic<int> calls_{0};
};

}  // namespace jax_bridge
