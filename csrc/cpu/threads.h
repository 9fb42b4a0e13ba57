// Runs tasks on PyTorch's threads.
#pragma once

#include <pthread.h>
#include <time.h>

#include <cstdint>
#include <new>

#include "call.h"
#include "cpu/denormals.h"
#include "team.h"

namespace boxloss::BOXLOSS_TARGET {

// Lets a long call answer Ctrl-C. Only the calling thread may ask Python; it tells the others.
class Watch {
 public:
  explicit Watch(Launch launch) : interrupted_(launch.interrupted) {}

  // Any thread may call this, and a task that can take long should, every few milliseconds.
  bool stopped() {
    if (!interrupted_) return false;
    if (__atomic_load_n(&stopped_, __ATOMIC_RELAXED)) return true;
    if (!pthread_equal(pthread_self(), caller_)) return false;
    const int64_t now = milliseconds();
    if (!asked_) asked_ = now;
    if (now - asked_ < 100) return false;
    asked_ = now;
    const Denormals kept(Denormals::kKeep);  // signal handlers run here
    const bool stop = interrupted_();
    __atomic_store_n(&stopped_, stop, __ATOMIC_RELAXED);
    return stop;
  }

  void throw_if_stopped() {
    if (stopped()) throw Interruption{};
  }

 private:
  static int64_t milliseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
  }

  bool (*const interrupted_)();
  const pthread_t caller_ = pthread_self();
  int64_t asked_ = 0;
  bool stopped_ = false;
};

// Calls task(index) for each index below `count`, unless the watch stops it, and then throws.
template <class Task>
void run_tasks(int64_t count, int64_t threads, Watch& watch, Task task) {
  // Threads take a few tasks at a time, so that the caller is never left waiting for long.
  const int64_t step = lesser<int64_t>(divide_up(count, 8 * threads), 16);
  int64_t next = 0;
  bool out_of_memory = false;
  auto work = [&]() __attribute__((noinline)) {
    const Denormals flushed(Denormals::kFlush);
    try {
      for (int64_t first; (first = __atomic_fetch_add(&next, step, __ATOMIC_RELAXED)) < count;) {
        for (int64_t index = first; index < lesser(first + step, count); ++index) {
          if (watch.stopped()) return;
          task(index);
        }
      }
    } catch (const std::bad_alloc&) {  // it must not leave its thread
      __atomic_store_n(&out_of_memory, true, __ATOMIC_RELAXED);
    }
  };
  if (threads > 1 && count > 1 && run_on_team) {
    // Always the whole team: libgomp ends and restarts threads when its size changes.
    run_on_team([](void* own) { (*static_cast<decltype(work)*>(own))(); }, &work, threads, 0);
  } else {
    work();
  }
  watch.throw_if_stopped();
  if (out_of_memory) throw std::bad_alloc();
}

template <class Task>
void run_tasks(int64_t count, Launch launch, Task task) {
  Watch watch(launch);
  run_tasks(count, launch.queue, watch, task);
}

// Rows in chunks that depend on their number alone, so sums do not depend on the thread count.
struct Chunks {
  static constexpr int64_t kMost = 256, kLeastRows = 1024;

  int64_t rows, chunk_rows, count;

  explicit Chunks(int64_t rows)
      : rows(rows),
        chunk_rows(kLeastRows * greater<int64_t>(divide_up(rows, kMost * kLeastRows), 1)),
        count(divide_up(rows, chunk_rows)) {}

  int64_t begin(int64_t chunk) const { return chunk * chunk_rows; }
  int64_t end(int64_t chunk) const { return lesser(begin(chunk + 1), rows); }
};

}  // namespace boxloss::BOXLOSS_TARGET
