#include "dispatcher.h"

namespace seqport {
namespace {

constexpr auto kTurn = std::chrono::milliseconds(1);  // after which a job gives way to the others

}  // namespace

Dispatcher::Dispatcher(size_t threads, size_t max_queue)
    : max_queue_(max_queue), free_for_long_texts_(threads - 1) {
  try {
    while (threads_.size() < threads) threads_.emplace_back([this] { work(); });
  } catch (...) {
    close();
    throw;
  }
}

void Dispatcher::submit(std::unique_ptr<Job> job, Callback callback) {
  const std::lock_guard lock(bell->mutex);
  require(!is_closed_, SEQPORT_CANCELLED, "the translator was closed");
  if (entries_.size() >= max_queue_) {
    throw Error(SEQPORT_QUEUE_FULL,
                "the queue is full, with " + std::to_string(max_queue_) + " unfinished call(s)");
  }
  entries_.push_back({std::move(job), std::move(callback)});
  bell->rung.notify_one();
}

void Dispatcher::close() {
  {
    const std::lock_guard lock(bell->mutex);
    is_closed_ = true;
  }
  bell->rung.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void Dispatcher::work() {
  const auto is_due = [this](const Entry& entry) {
    if (entry.is_taken) return false;
    const Job& job = *entry.job;
    return is_closed_ || (job.mailbox->has_news && (free_for_long_texts_ || !job.has_long_text));
  };
  for (;;) {
    std::unique_lock lock(bell->mutex);
    auto entry = entries_.end();
    bell->rung.wait(lock, [&] {
      entry = std::find_if(entries_.begin(), entries_.end(), is_due);
      return entry != entries_.end() || is_closed_;
    });
    if (entry == entries_.end()) return;
    entry->is_taken = true;
    entry->job->mailbox->has_news = false;
    if (entry->job->has_long_text) --free_for_long_texts_;
    lock.unlock();
    take_turn(entry);
  }
}

void Dispatcher::take_turn(std::list<Entry>::iterator entry) {
  seqport_results results;
  std::exception_ptr failure;
  auto progress = Job::Progress::kMore;
  try {
    if (is_closed_) throw Error(SEQPORT_CANCELLED, "the translator was closed");
    const auto end = std::chrono::steady_clock::now() + kTurn;
    do {
      progress = entry->job->advance();
    } while (progress == Job::Progress::kMore && std::chrono::steady_clock::now() < end);
    if (progress == Job::Progress::kDone) results = entry->job->results();
  } catch (...) {
    failure = std::current_exception();
  }

  std::unique_lock lock(bell->mutex);
  if (entry->job->has_long_text && !free_for_long_texts_++) bell->rung.notify_one();
  if (!failure && progress != Job::Progress::kDone) {
    entry->job->mailbox->has_news |= progress == Job::Progress::kMore;
    entry->is_taken = false;
    entries_.splice(entries_.end(), entries_, entry);
    return;
  }
  Entry ended = std::move(*entry);
  entries_.erase(entry);  // first, so that the callback has room to submit another call
  lock.unlock();
  ended.job.reset();
  ended.callback(std::move(results), failure);
}

}  // namespace seqport
