#include "team.h"

#ifndef _WIN32
#include <pthread.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

namespace seqport::kernels {
namespace {

constexpr int kMostThreads = 8;                         // memory's bandwidth is used up by then
constexpr auto kSpin = std::chrono::microseconds(400);  // it bridges the gap between two steps

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Parts go to whoever claims them, so the caller never waits for a helper that has not begun.
class Team : public std::enable_shared_from_this<Team> {
 public:
  // The helpers are not joined: Windows ends threads under one lock, so that would deadlock.
  void dismiss() {
    is_ending_ = true;
    wake();
  }

  void run(int parts, const std::function<void(int)>& work) {
    hire(parts - 1);
    work_ = &work;
    unfinished_ = parts;
    unclaimed_ = parts;
    if (sleepers_) wake();
    take_parts();
    for (int spins = 0; unfinished_; ++spins) spins < 20000 ? relax() : std::this_thread::yield();
    if (has_failed_.exchange(false)) throw std::bad_alloc();
  }

 private:
  void hire(size_t count) {
    try {
      for (; helpers_ < count; ++helpers_) std::thread(&Team::help, shared_from_this()).detach();
    } catch (const std::system_error&) {  // the caller takes their parts
    }
  }

  void wake() {
    const std::lock_guard lock(mutex_);
    awake_.notify_all();
  }

  void take_parts() {
    for (int left = unclaimed_; left > 0; left = unclaimed_) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      try {
        (*work_)(left - 1);
      } catch (const std::bad_alloc&) {
        has_failed_ = true;
      }
      --unfinished_;
    }
  }

  void help() {
    const auto is_needed = [this] { return unclaimed_ > 0 || is_ending_; };
    while (!is_ending_) {
      take_parts();
      const auto deadline = std::chrono::steady_clock::now() + kSpin;
      for (int spins = 1; !is_needed(); ++spins) {
        relax();
        if (spins % 64 || std::chrono::steady_clock::now() < deadline) continue;
        std::unique_lock lock(mutex_);
        ++sleepers_;
        if (!is_needed()) awake_.wait(lock);
        --sleepers_;
        break;
      }
    }
  }

  const std::function<void(int)>* work_ = nullptr;
  std::atomic<int> unclaimed_ = 0, unfinished_ = 0, sleepers_ = 0;
  std::atomic<bool> is_ending_ = false, has_failed_ = false;
  std::mutex mutex_;
  std::condition_variable awake_;
  size_t helpers_ = 0;
};

struct Membership {
  ~Membership() { team->dismiss(); }
  const std::shared_ptr<Team> team = std::make_shared<Team>();
};

thread_local int threads = 1;
thread_local std::unique_ptr<Membership> own;

#ifndef _WIN32
// A forked child has none of the helpers, so it must not wake them.
[[maybe_unused]] const int forks = pthread_atfork(nullptr, nullptr, [] { (void)own.release(); });
#endif

}  // namespace

void use_threads(int count) { threads = std::clamp(count, 1, kMostThreads); }

void in_parallel(size_t count, size_t grain, const std::function<void(size_t, size_t)>& work) {
  const size_t parts = std::min<size_t>(threads, count / std::max<size_t>(grain, 1));
  if (parts <= 1) return work(0, count);
  if (!own) own = std::make_unique<Membership>();
  own->team->run(parts, [&](int part) { work(count * part / parts, count * (part + 1) / parts); });
}

}  // namespace seqport::kernels
