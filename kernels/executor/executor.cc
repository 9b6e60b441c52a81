// The one XLA custom call. It finds the plan for a call and runs its steps; it knows no op.

#include <cstdint>
#include <cstring>
#include <future>
#include <stdexcept>
#include <string>
#include <unordered_map>

#include "HalideRuntime.h"
#include "memory.h"
#include "oneapi/dnnl/dnnl.h"
#include "oneapi/dnnl/dnnl_debug.h"
#include "oneapi/dnnl/dnnl_threadpool.h"
#include "oneapi/dnnl/dnnl_threadpool_iface.hpp"
#include "recycler.h"
#include "team.h"

#pragma GCC visibility push(default)
extern "C" {
#include "executor.h"
}
#pragma GCC visibility pop

namespace jax_bridge {
namespace {

namespace ffi = xla::ffi;

struct Shared {
  SpinLock lock;  // guards plans, their counters and scratch
  std::unordered_map<std::string, jb_plan*> plans;
  int64_t tick = 0;
  Blocks scratch;
  std::mutex planning;  // guards planner; one plan is made at a time
  jb_planner planner = nullptr;
  std::atomic<bool> poison{false}, exiting{false};
};

Shared& shared = *new Shared;  // never destroyed: calls may be in flight at exit
thread_local std::string last_error;
thread_local Blocks task_memory;

void Check(dnnl_status_t status) {
  if (status != dnnl_success)
    throw std::runtime_error(std::string("oneDNN failed: ") + dnnl_status2str(status));
}

struct OneDnnThreads final : dnnl::threadpool_interop::threadpool_iface {
  int get_num_threads() const override { return threads; }
  bool get_in_parallel() const override { return Team::in_loop(); }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& body) override {
    Team::Get().For(count, [&](int item) { body(item, count); });
  }
  const int threads = Team::threads();
};

int HalideFor(void* context, halide_task_t task, int first, int count, uint8_t* closure) {
  try {
    Team::Get().For(count, [&](int item) {
      if (task(context, first + item, closure)) throw std::runtime_error(last_error);
    });
    return 0;
  } catch (const std::exception& error) {
    last_error = error.what();
    return halide_error_code_generic_error;
  }
}

template <typename Locate>
void RunPrimitive(const jb_step& step, dnnl_engine_t engine, Locate locate) {
  struct Handles {
    ~Handles() {
      for (auto& argument : arguments) dnnl_memory_destroy(argument.memory);
      dnnl_stream_destroy(stream);
    }
    OneDnnThreads threads;
    dnnl_stream_t stream = nullptr;
    std::vector<dnnl_exec_arg_t> arguments;
  } own;
  Check(dnnl_threadpool_interop_stream_create(&own.stream, engine, &own.threads));
  for (int i = 0; i < step.argument_count; ++i) {
    const jb_argument& argument = step.arguments[i];
    own.arguments.push_back({argument.role, nullptr});
    Check(dnnl_memory_create(&own.arguments.back().memory,
                             static_cast<const_dnnl_memory_desc_t>(argument.layout), engine,
                             locate(argument)));
  }
  Check(dnnl_primitive_execute(static_cast<dnnl_primitive_t>(step.primitive), own.stream,
                               step.argument_count, own.arguments.data()));
}

template <typename Locate>
void RunPipeline(const jb_step& step, Locate locate) {
  std::vector<halide_buffer_t> buffers(step.argument_count);
  std::vector<void*> argv(step.argument_count);
  for (int i = 0; i < step.argument_count; ++i) {
    argv[i] = locate(step.arguments[i]);
    if (auto* layout = static_cast<const halide_buffer_t*>(step.arguments[i].layout)) {
      buffers[i] = *layout;
      buffers[i].host = static_cast<uint8_t*>(argv[i]);
      argv[i] = &buffers[i];
    }
  }
  if (reinterpret_cast<int (*)(void**)>(step.pipeline)(argv.data()))
    throw std::runtime_error("a Halide pipeline failed: " + last_error);
}

void Run(const jb_plan& plan, const jb_buffer* buffers, bool is_task = false);

template <typename Locate>
void RunTasks(const jb_step& step, Locate locate) {
  const int share = step.argument_count / step.task_count;
  Team::Get().For(step.task_count, [&](int task) {
    std::vector<jb_buffer> buffers(share);
    for (int i = 0; i < share; ++i) buffers[i].data = locate(step.arguments[task * share + i]);
    Run(*step.tasks[task], buffers.data(), true);
  });
}

// A task's scratch belongs to its thread, so it stays in that core's cache from task to task.
void Run(const jb_plan& plan, const jb_buffer* buffers, bool is_task) {
  Blocks& blocks = is_task ? task_memory : shared.scratch;
  const auto exclusive = [&] {
    return is_task ? std::unique_lock<SpinLock>() : std::unique_lock(shared.lock);
  };
  const auto give_back = [&](char* block) {
    const auto guard = exclusive();
    blocks.Give(block);
  };
  std::unique_ptr<char, decltype(give_back)> scratch(nullptr, give_back);
  if (plan.scratch_bytes) {
    const auto guard = exclusive();
    scratch.reset(blocks.Take(plan.scratch_bytes));
    if (!scratch)
      throw std::runtime_error("out of memory for " + std::to_string(plan.scratch_bytes) +
                               " bytes of scratch");
  }
  if (scratch && shared.poison) std::memset(scratch.get(), 0xFF, plan.scratch_bytes);
  const auto locate = [&](const jb_argument& argument) -> void* {
    if (argument.slot == JB_ADDRESS) return reinterpret_cast<void*>(argument.offset);
    void* start = argument.slot == JB_SCRATCH ? scratch.get() : buffers[argument.slot].data;
    return static_cast<char*>(start) + argument.offset;
  };
  for (int i = 0; i < plan.step_count; ++i) {
    if (const jb_step& step = plan.steps[i]; step.primitive)
      RunPrimitive(step, static_cast<dnnl_engine_t>(plan.engine), locate);
    else if (step.pipeline)
      RunPipeline(step, locate);
    else
      RunTasks(step, locate);
  }
}

// A plan is identified by content: the call's text, its buffers' types and the thread count.
std::string Key(std::string_view call, const std::vector<jb_buffer>& buffers) {
  std::string key(call);
  const auto append = [&](int64_t value) { key.append(reinterpret_cast<char*>(&value), 8); };
  append(Team::threads());
  for (const jb_buffer& buffer : buffers) {
    append(-buffer.dtype);
    std::for_each(buffer.shape, buffer.shape + buffer.rank, append);
  }
  return key;
}

jb_plan* Find(const std::string& key) {
  std::lock_guard guard(shared.lock);
  const auto found = shared.plans.find(key);
  if (found == shared.plans.end()) return nullptr;
  ++found->second->running;
  return found->second;
}

jb_plan* Acquire(ffi::ThreadPool& pool, std::string_view call,
                 const std::vector<jb_buffer>& buffers, int operands) {
  const std::string key = Key(call, buffers);
  if (jb_plan* plan = Find(key)) return plan;
  std::lock_guard planning(shared.planning);
  if (jb_plan* plan = Find(key)) return plan;
  if (!shared.planner) throw std::runtime_error("Python is shutting down");
  // Python runs signal handlers on its main thread, and what they raise in a callback is lost.
  // On a thread of its own the planner finishes, and Ctrl-C arrives when the call returns.
  jb_plan* plan = std::async(std::launch::async, [&] {
    Team::Call team(pool);
    jb_plan* made = shared.planner(call.data(), call.size(), buffers.data(), operands,
                                   buffers.size() - operands, Team::threads());
    return made ? made : throw std::runtime_error(last_error);
  }).get();
  std::lock_guard guard(shared.lock);
  return shared.plans[key] = plan;
}

ffi::Error Execute(ffi::ThreadPool pool, std::string_view call, ffi::RemainingArgs operands,
                   ffi::RemainingRets results) try {
  Team::Call team(pool);
  if (shared.exiting) throw std::runtime_error("the process is exiting");
  std::vector<jb_buffer> buffers;
  const auto add = [&](const ffi::AnyBuffer& buffer) {
    const auto shape = buffer.dimensions();
    buffers.push_back({buffer.untyped_data(), static_cast<int32_t>(buffer.element_type()),
                       static_cast<int32_t>(shape.size()), shape.begin()});
  };
  for (size_t i = 0; i < operands.size(); ++i) add(*operands.get<ffi::AnyBuffer>(i));
  for (size_t i = 0; i < results.size(); ++i) {
    const ffi::AnyBuffer result = **results.get<ffi::AnyBuffer>(i);
    add(result);
    if (shared.poison) std::memset(result.untyped_data(), 0xFF, result.size_bytes());
  }

  Clock::time_point start;
  const auto release = [&](jb_plan* plan) {
    const std::chrono::nanoseconds spent = Clock::now() - start;
    std::lock_guard guard(shared.lock);
    plan->nanoseconds += spent.count();
    plan->last_used = ++shared.tick;
    ++plan->calls;
    --plan->running;
  };
  std::unique_ptr<jb_plan, decltype(release)> plan(Acquire(pool, call, buffers, operands.size()),
                                                   release);
  start = Clock::now();
  Run(*plan, buffers.data());
  return ffi::Error::Success();
} catch (const std::exception& error) {
  return ffi::Error::Internal(std::string("jax-bridge: ") + error.what());
}

XLA_FFI_DEFINE_HANDLER(kHandler, Execute,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::ThreadPool>()
                           .Attr<std::string_view>("call")
                           .RemainingArgs()
                           .RemainingRets());

// The handler that XLA calls. A process that never runs a kernel keeps XLA's allocation as it is.
XLA_FFI_Error* Handle(XLA_FFI_CallFrame* frame) {
  static std::once_flag recycling;
  if (frame->ctx) {  // without one, XLA is only asking for the handler's version
    const auto* in_xla = reinterpret_cast<const void*>(frame->api->XLA_FFI_Error_Create);
    std::call_once(recycling, Recycler::Install, in_xla);
  }
  return kHandler(frame);
}

// oneDNN's static objects must not be destroyed under a running kernel.
void FinishCalls() {
  shared.exiting = true;
  const auto deadline = Clock::now() + std::chrono::seconds(30);  // a forked child has no callers
  while (!Team::Get().idle() && Clock::now() < deadline) std::this_thread::yield();
}

}  // namespace
}  // namespace jax_bridge

using namespace jax_bridge;

void jb_set_planner(jb_planner planner) {
  std::lock_guard planning(shared.planning);
  shared.planner = planner;
  if (!planner) std::atexit(FinishCalls);  // registered last, so it runs first
}

void jb_fail(const char* message) { last_error = message; }

const char* jb_run(const jb_plan* plan, const jb_buffer* buffers) try {
  Run(*plan, buffers);
  return nullptr;
} catch (const std::exception& error) {
  return (last_error = error.what()).c_str();
}

int32_t jb_forget(jb_plan* plan) {
  std::lock_guard guard(shared.lock);
  if (plan->running) return 0;
  for (auto at = shared.plans.begin(); at != shared.plans.end(); ++at) {
    if (at->second == plan) {
      shared.plans.erase(at);
      break;
    }
  }
  return 1;
}

void jb_set_poison(int32_t on) { shared.poison = on; }

void jb_rehearse(int32_t threads, int32_t backwards) { Team::Rehearse(threads, backwards); }

void* jb_handler(void) {
  halide_set_custom_do_par_for(HalideFor);
  halide_set_error_handler([](void*, const char* message) { last_error = message; });
  halide_set_custom_malloc([](void*, size_t bytes) -> void* { return task_memory.Take(bytes); });
  halide_set_custom_free([](void*, void* block) { task_memory.Give(static_cast<char*>(block)); });
  return reinterpret_cast<void*>(Handle);
}
