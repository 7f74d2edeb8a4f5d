#include "job.h"

#include "text.h"

namespace seqport {
namespace {

constexpr size_t kLongText = 16384;  // bytes

bool is_long_text(const Input& input) {
  const auto* text = std::get_if<std::string>(&input);
  return text && text->size() > kLongText;
}

[[noreturn]] void blame_on_sentence(std::exception_ptr failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    require(!is_out_of_memory(error), SEQPORT_UNAVAILABLE,
            "the device has not enough memory for one sentence");
    throw Error(SEQPORT_FAILED, as_valid_utf8({error.what(), std::strcspn(error.what(), "\n")}));
  }
}

}  // namespace

Job::Job(const Codec& codec, Scheduler& scheduler, Call call, std::vector<Input> inputs,
         std::shared_ptr<Doorbell> bell)
    : mailbox(std::make_shared<Mailbox>(std::move(call), std::move(bell))),
      has_long_text(std::any_of(inputs.begin(), inputs.end(), is_long_text)),
      codec_(codec),
      scheduler_(scheduler),
      call_(mailbox->call),
      inputs_(std::move(inputs)) {}

// Every input is prepared before any is decoded, so that a bad one is refused at once.
Job::Progress Job::advance() {
  call_.require_time();
  if (prepared_ < inputs_.size()) {
    prepare();
  } else if (!unsent_.empty()) {
    sort_longest_first(unsent_);
    scheduler_.submit(mailbox, unsent_);
  } else if (unanswered_) {
    if (!read_mail()) return Progress::kWaiting;
  } else if (call_.on_token && streamed_ < inputs_.size()) {
    stream();
  } else {
    return Progress::kDone;
  }
  return Progress::kMore;
}

seqport_results Job::results() const {
  seqport_results all;
  for (const Document& document : documents_) all.each.push_back(document.result());
  return all;
}

seqport_results Job::run() {
  for (Progress progress; (progress = advance()) != Progress::kDone;) {
    if (progress != Progress::kWaiting) continue;
    std::unique_lock lock(mailbox->bell->mutex);
    mailbox->bell->rung.wait(lock, [&] { return mailbox->has_news; });
    mailbox->has_news = false;
  }
  return results();
}

// Reads the next input, or prepares one of its sentences.
void Job::prepare() {
  if (documents_.size() == prepared_) {
    documents_.emplace_back(codec_, call_);
    on_input(prepared_, [input = std::move(inputs_[prepared_])](Document& document) {
      if (const auto* text = std::get_if<std::string>(&input)) return document.read(*text);
      if (const auto* ids = std::get_if<Ids>(&input)) return document.read(*ids);
      throw std::get<Error>(input);
    });
  } else {
    on_input(prepared_, [&](Document& document) { ask(prepared_, document.prepare()); });
  }
  if (documents_.back().error || documents_.back().is_prepared()) ++prepared_;
}

void Job::stream() {
  on_input(streamed_, [&](Document& document) {
    if (const auto query = document.stream(emitter(streamed_))) ask(streamed_, {*query});
  });
  if (!unanswered_) ++streamed_;
}

// Takes one token or one finished sequence, and returns whether there was any.
bool Job::read_mail() {
  std::unique_lock lock(mailbox->bell->mutex);
  if (told_.size() < mailbox->streamed.size()) {
    told_.push_back(mailbox->streamed[told_.size()]);
    lock.unlock();
    on_input(streamed_,
             [&](Document& document) { document.stream_token(told_, emitter(streamed_)); });
    return true;
  }
  if (mailbox->finished.empty()) return false;
  Sequence sequence = std::move(mailbox->finished.front());
  mailbox->finished.pop_front();
  mailbox->streamed.clear();
  told_.clear();
  lock.unlock();
  call_.require_time();  // a stopped call's sequence may have no hypotheses
  accept(sequence);
  return true;
}

void Job::accept(Sequence& sequence) {
  --unanswered_;
  const Ticket ticket = tickets_[sequence.ticket];
  on_input(ticket.input, [&](Document& document) {
    if (sequence.failure) blame_on_sentence(sequence.failure);
    const auto nth_best = [&](size_t n) {
      return codec_.result_of(sequence.source, sequence.found[n], call_.plan, !call_.raw);
    };
    Result result = nth_best(0);
    for (size_t n = 1; n < std::min<size_t>(sequence.found.size(), call_.plan.n_best); ++n)
      result.alternatives.each.push_back(nth_best(n));
    ask(ticket.input, document.accept(ticket.query, std::move(result)));
  });
}

void Job::ask(size_t input, const std::vector<Document::Query>& queries) {
  for (const Document::Query& query : queries) {
    auto& plan = plans_[query.beams];
    if (!plan) {
      Plan own = call_.plan;
      own.beams = query.beams;
      plan = std::make_shared<const Plan>(std::move(own));
    }
    unsent_.push_back({mailbox.get(), tickets_.size(), query.part->source, plan});
    tickets_.push_back({input, query});
    ++unanswered_;
  }
}

// An input's failure is the call's too, unless the call keeps going.
void Job::on_input(size_t input, const std::function<void(Document&)>& action) {
  Document& document = documents_[input];
  document.guarded([&] { action(document); });
  if (document.error && !call_.keep_going) {
    throw Error(document.error->status,
                "input " + std::to_string(input + 1) + ": " + document.error->message);
  }
}

Emit Job::emitter(size_t input) const {
  return [this, input](int64_t id, const std::string& text) { call_.on_token(input, id, text); };
}

}  // namespace seqport
