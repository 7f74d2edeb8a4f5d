// Runs the jobs of submitted calls, which have no thread of their own, on a few that they share.
#pragma once

#include "job.h"

namespace seqport {

class Dispatcher {
 public:
  // Gets the results, or else a failure. It must not throw.
  using Callback = std::function<void(seqport_results, std::exception_ptr)>;

  Dispatcher(size_t threads, size_t max_queue);
  ~Dispatcher() { close(); }

  // The job's mailbox must have this dispatcher's bell.
  void submit(std::unique_ptr<Job> job, Callback callback);
  // Cancels the jobs, and waits for their callbacks.
  void close();

  const std::shared_ptr<Doorbell> bell = std::make_shared<Doorbell>();

 private:
  struct Entry {
    std::unique_ptr<Job> job;
    Callback callback;
    bool is_taken = false;
  };

  void work();
  void take_turn(std::list<Entry>::iterator entry);

  const size_t max_queue_;
  std::vector<std::thread> threads_;
  std::list<Entry> entries_;  // under the bell's mutex; the one served last is last
  int free_for_long_texts_;   // threads; one is always kept for the other calls
  std::atomic<bool> is_closed_ = false;
};

}  // namespace seqport
