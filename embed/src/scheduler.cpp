#include "scheduler.h"

#include <utility>

#include "denormals.h"
#include "seqport_kernels.h"

namespace seqport {
namespace {

constexpr size_t kShortSource = 128;    // tokens; longer sources are batched by powers of two
constexpr int64_t kLongOutput = 128;    // tokens; new rows would be padded to a batch's longest
constexpr size_t kEncodedAtOnce = 256;  // tokens in a turn on a CPU, while the other rows wait
constexpr size_t kSpareBatches = 2;     // of each kind, for calls that would be held up
constexpr int kMostRestarts = 12;

}  // namespace

Scheduler::Kind::Kind(const Sequence& sequence)
    : beams(sequence.plan->beams),
      longest_source(kShortSource),
      grows_early(sequence.mailbox->call.grows_early) {
  while (longest_source < sequence.source.size()) longest_source *= 2;
}

bool Scheduler::Kind::operator==(const Kind& other) const {
  return beams == other.beams && longest_source == other.longest_source &&
         grows_early == other.grows_early;
}

Scheduler::Scheduler(Graphs& graphs, const Manifest& manifest, Limits limits,
                     OnShortage on_shortage)
    : graphs_(graphs),
      manifest_(manifest),
      limits_(limits),
      on_shortage_(std::move(on_shortage)),
      workers_(graphs.on_gpu ? 1 : limits.workers) {
  try {
    for (Worker& worker : workers_) worker.thread = std::thread([this, &worker] { work(worker); });
  } catch (...) {
    stop();
    throw;
  }
}

void Scheduler::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  for (Worker& worker : workers_) {
    worker.wake.notify_one();
    if (worker.thread.joinable()) worker.thread.join();
  }
}

void Scheduler::submit(const std::shared_ptr<Mailbox>& mailbox, Sequences& sequences) {
  const std::lock_guard lock(mutex_);
  if (!mailbox->is_listed) calls_.push_back(mailbox);
  mailbox->is_listed = true;
  mailbox->waiting.splice(mailbox->waiting.end(), sequences);
  if (Worker* idle = first_idle()) idle->wake.notify_one();
}

// Work goes to the first idle worker, so only the first few ever start helpers for the kernels.
void Scheduler::work(Worker& worker) {
  [[maybe_unused]] const FlushingDenormals flushing;
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    worker.is_idle = true;
    const bool is_first = first_idle() == &worker;
    const Place seat = is_first ? next_seat() : seats_.end();
    if (seat == seats_.end()) {
      if (!is_first) first_idle()->wake.notify_one();
      worker.wake.wait(lock);
      continue;
    }
    worker.is_idle = false;
    seat->is_stepping = true;
    fill(seat);
    const bool has_more =
        std::any_of(seats_.begin(), seats_.end(), [](auto& each) { return !each.is_stepping; }) ||
        std::any_of(calls_.begin(), calls_.end(),
                    [](auto& call) { return !call->waiting.empty(); });
    if (Worker* idle = has_more ? first_idle() : nullptr) idle->wake.notify_one();
    seqport_kernels_use_threads(limits_.threads / std::min(workers_.size(), seats_.size()));
    lock.unlock();
    const auto began = Clock::now();
    std::exception_ptr failure = step(*seat);
    lock.lock();
    seat->virtual_time += Clock::now() - began;
    settle(seat, std::move(failure));
  }
}

Scheduler::Worker* Scheduler::first_idle() {
  for (Worker& worker : workers_) {
    if (worker.is_idle) return &worker;
  }
  return nullptr;
}

// Returns the waiting sequences of calls that have stopped, and forgets calls that have none left.
void Scheduler::sweep() {
  calls_.remove_if([](const std::shared_ptr<Mailbox>& call) {
    if (!call->waiting.empty() && call->is_stopped()) {
      while (!call->waiting.empty()) call->deliver(call->waiting, call->waiting.begin());
    }
    call->is_listed = call->running || !call->waiting.empty();
    return !call->is_listed;
  });
  if (calls_.empty()) ceiling_.reset();
}

// A new batch if some call needs one, or else the batch that has had least time.
Scheduler::Place Scheduler::next_seat() {
  sweep();
  Place next = seats_.end();
  auto least = seats_.empty() ? Clock::duration() : seats_.front().virtual_time;
  for (Place seat = seats_.begin(); seat != seats_.end(); ++seat) {
    least = std::min(least, seat->virtual_time);
    if (!seat->is_stepping && (next == seats_.end() || seat->virtual_time < next->virtual_time))
      next = seat;
  }
  // New batches take at most every other turn, or a flood of the shortest calls would take all.
  if (std::exchange(has_just_started_, false) && next != seats_.end()) return next;
  for (const auto& call : calls_) {
    while (!call->waiting.empty() && needs_new_batch(*call, next == seats_.end())) {
      try {
        has_just_started_ = true;
        return seats_.emplace(seats_.end(), graphs_, manifest_, Kind(call->waiting.front()), least);
      } catch (const std::bad_alloc&) {
        call->waiting.front().failure = std::current_exception();
        call->deliver(call->waiting, call->waiting.begin());
      }
    }
  }
  return next;
}

bool Scheduler::needs_new_batch(const Mailbox& call, bool is_worker_free) const {
  const Kind kind(call.waiting.front());
  size_t older = 0;
  for (const Seat& seat : seats_) {
    if (!(seat.kind == kind)) continue;
    const bool has_room =
        seat.is_open && seat.rows < most_rows(kind) && may_join(call, kind, older);
    if (has_room && !is_worker_free) return false;
    ++older;
  }
  return may_join(call, kind, older);
}

// Each worker may have a batch of each kind. The spare ones take only calls that have few rows.
bool Scheduler::may_join(const Mailbox& call, const Kind& kind, size_t older_batches) const {
  const bool gets_spares = 2 * call.running < most_rows(kind) && !ceiling_;
  return older_batches < workers_.size() + (gets_spares ? kSpareBatches : 0);
}

size_t Scheduler::most_rows(const Kind& kind) const {
  const size_t hypotheses = graphs_.on_gpu ? 1024 : graphs_.is_fused ? 64 : 128;
  size_t rows =
      limits_.batch_size ? limits_.batch_size : hypotheses / std::max<size_t>(2, kind.beams);
  if (kind.longest_source > kShortSource)
    rows = std::min(rows, std::max<size_t>(64 * rows, 1024) / kind.longest_source);
  if (ceiling_) rows = std::min<size_t>(rows, *ceiling_ / kind.beams);
  return std::max<size_t>(rows, 1);
}

void Scheduler::fill(Place seat) {
  if (!seat->is_open) return;
  const size_t older = std::count_if(seats_.begin(), seat,
                                     [&](const Seat& each) { return each.kind == seat->kind; });
  const auto fits = [&](const Mailbox& call) {
    return !call.waiting.empty() && Kind(call.waiting.front()) == seat->kind &&
           may_join(call, seat->kind, older);
  };
  // Idle workers are left their share.
  size_t rows = seat->rows, sharers = 1;
  for (const auto& call : calls_) rows += fits(*call) ? call->waiting.size() : 0;
  for (const Worker& worker : workers_) sharers += worker.is_idle;
  rows = std::min((rows + sharers - 1) / sharers, most_rows(seat->kind));

  size_t tokens = 0;
  for (auto next = calls_.begin(); next != calls_.end() && seat->rows < rows;) {
    const auto call = next++;
    if (!fits(**call)) continue;
    Sequences& waiting = (*call)->waiting;
    tokens += waiting.front().source.size();
    seat->batch.joining.splice(seat->batch.joining.end(), waiting, waiting.begin());
    ++seat->rows;
    ++(*call)->running;
    calls_.splice(calls_.end(), calls_, call);
    if (next == calls_.end()) next = call;
    if (tokens >= kEncodedAtOnce && !graphs_.on_gpu) break;
  }
}

std::exception_ptr Scheduler::step(Seat& seat) const noexcept {
  try {
    seat.batch.step();
    return nullptr;
  } catch (const std::exception& error) {
    try {
      if (is_out_of_memory(error)) on_shortage_(seat.rows);
    } catch (const std::bad_alloc&) {  // there is not even room for a line of the log
    }
    return std::current_exception();
  }
}

// A batch that fails starts again in halves, until the sequence that causes it is alone.
void Scheduler::settle(Place seat, std::exception_ptr failure) {
  Batch& batch = seat->batch;
  if (failure) {
    batch.running.splice(batch.running.end(), batch.joining);
    if (seat->rows > 1) {
      ceiling_ = std::min<size_t>(ceiling_.value_or(SIZE_MAX), seat->rows * seat->kind.beams / 2);
      finished_under_ceiling_ = 0;
    }
    while (!batch.running.empty()) {
      const auto last = std::prev(batch.running.end());
      if (seat->rows == 1 || ++last->restarts > kMostRestarts) {
        last->failure = failure;
        batch.ended.splice(batch.ended.end(), batch.running, last);
      } else {
        --last->mailbox->running;
        last->mailbox->waiting.splice(last->mailbox->waiting.begin(), batch.running, last);
      }
    }
    // The call gets the only reference, since ThreadSanitizer cannot see a shared one's count.
    failure = nullptr;
  } else if (ceiling_ && (finished_under_ceiling_ += batch.ended.size()) > 4 * *ceiling_) {
    ceiling_ = *ceiling_ < 1024 ? std::optional(2 * *ceiling_) : std::nullopt;
    finished_under_ceiling_ = 0;
  }
  while (!batch.ended.empty()) {
    Mailbox& call = *batch.ended.front().mailbox;
    --call.running;
    call.deliver(batch.ended, batch.ended.begin());
  }
  if (batch.running.empty()) {
    seats_.erase(seat);
    return;
  }
  seat->rows = batch.running.size();
  seat->is_open = !graphs_.on_gpu && batch.longest_output() < kLongOutput;
  seat->is_stepping = false;
}

}  // namespace seqport
