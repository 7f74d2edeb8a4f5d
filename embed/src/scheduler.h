// Decodes every call's sequences in shared batches, on a fixed set of workers.
//
// Batches take turns, a step at a time, and the one that has had least time goes next. At its turn
// a batch fills its free rows from the waiting calls, one sequence from each in turn, so a short
// call does not queue behind a large one.
#pragma once

#include <thread>

#include "batch.h"

namespace seqport {

class Scheduler {
 public:
  struct Limits {
    size_t threads, workers;
    size_t batch_size;  // 0 leaves it to the scheduler
  };
  // Told how many sentences a batch had when memory ran out.
  using OnShortage = std::function<void(size_t)>;

  Scheduler(Graphs& graphs, const Manifest& manifest, Limits limits, OnShortage on_shortage);
  ~Scheduler() { stop(); }

  // Each comes back to the mailbox exactly once.
  void submit(const std::shared_ptr<Mailbox>& mailbox, Sequences& sequences);

 private:
  using Clock = std::chrono::steady_clock;

  // What the sequences of one batch have in common.
  struct Kind {
    explicit Kind(const Sequence& sequence);
    bool operator==(const Kind& other) const;

    int64_t beams;
    size_t longest_source;  // a power of two
    bool grows_early;
  };

  // A batch, and what the others may know of it while a worker steps it.
  struct Seat {
    Seat(Graphs& graphs, const Manifest& manifest, Kind kind, Clock::duration virtual_time)
        : kind(kind),
          batch(graphs, manifest, kind.beams, kind.grows_early),
          virtual_time(virtual_time) {}

    const Kind kind;
    Batch batch;
    Clock::duration
        virtual_time;  // it begins at the least of the others', and grows with each step
    size_t rows = 0;
    bool is_open = true, is_stepping = false;
  };
  using Place = std::list<Seat>::iterator;

  struct Worker {
    std::thread thread;
    std::condition_variable wake;
    bool is_idle = true;
  };

  void stop();
  void work(Worker& worker);
  Worker* first_idle();
  void sweep();
  Place next_seat();
  bool needs_new_batch(const Mailbox& call, bool is_worker_free) const;
  bool may_join(const Mailbox& call, const Kind& kind, size_t older_batches) const;
  size_t most_rows(const Kind& kind) const;
  void fill(Place seat);
  std::exception_ptr step(Seat& seat) const noexcept;
  void settle(Place seat, std::exception_ptr failure);

  Graphs& graphs_;
  const Manifest& manifest_;
  const Limits limits_;
  const OnShortage on_shortage_;
  std::vector<Worker> workers_;

  std::mutex mutex_;
  std::list<std::shared_ptr<Mailbox>> calls_;  // the one served last is last
  std::list<Seat> seats_;                      // oldest first
  std::optional<size_t> ceiling_;              // on a batch's hypotheses, since one failed
  size_t finished_under_ceiling_ = 0;
  bool has_just_started_ = false;  // a batch, at the last turn
  bool is_stopping_ = false;
};

}  // namespace seqport
