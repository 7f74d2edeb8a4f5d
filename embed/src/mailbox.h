// What passes between a call's own thread and the workers.
//
// Sequences move from list to list by splicing, so handing one over cannot fail for want of memory.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>

#include "call.h"

namespace seqport {

struct Mailbox;

// One source to decode. It comes back with hypotheses or a failure, unless its call has stopped.
struct Sequence {
  Mailbox* mailbox;
  size_t ticket;  // by which the call knows it
  Ids source;
  std::shared_ptr<const Plan> plan;
  std::vector<Hypothesis> found{};
  std::exception_ptr failure{};
  int restarts = 0;
};

using Sequences = std::list<Sequence>;

inline void sort_longest_first(Sequences& sequences) {
  sequences.sort([](auto& a, auto& b) { return a.source.size() > b.source.size(); });
}

// Wakes the threads that serve one mailbox, or several.
struct Doorbell {
  std::mutex mutex;
  std::condition_variable rung;
};

struct Mailbox {
  Mailbox(Call call, std::shared_ptr<Doorbell> bell)
      : call(std::move(call)), bell(std::move(bell)) {}

  bool is_stopped() const { return is_closed || call.is_cancelled() || call.is_overdue(); }

  void deliver(Sequences& from, Sequences::iterator sequence) {
    const std::lock_guard lock(bell->mutex);
    finished.splice(finished.end(), from, sequence);
    ring();
  }

  // A sequence that starts again repeats the ids that it has already streamed.
  void stream(Ids ids) {
    const std::lock_guard lock(bell->mutex);
    const auto [given, known] =
        std::mismatch(ids.begin(), ids.end(), streamed.begin(), streamed.end());
    if (given == ids.end()) return;
    require(known == streamed.end(), SEQPORT_FAILED,
            "the output changed when it was decoded again, after a failure");
    streamed = std::move(ids);
    ring();
  }

  const Call call;
  const std::shared_ptr<Doorbell> bell;
  std::atomic<bool> is_closed = false;  // nobody will read it again

  // The scheduler's mutex guards these.
  Sequences waiting;
  size_t running = 0;
  bool is_listed = false;

  // The bell's mutex guards these.
  Sequences finished;
  Ids streamed;  // so far, by the one sequence that a streaming call has at a time
  bool has_news = true;

 private:
  void ring() {
    has_news = true;
    bell->rung.notify_one();
  }
};

}  // namespace seqport
