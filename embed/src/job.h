// One call in progress: the text work before, between and after its sequences' decoding.
#pragma once

#include <deque>
#include <variant>

#include "document.h"
#include "scheduler.h"

namespace seqport {

// A text, a whole source, or why the caller's input could not be read.
using Input = std::variant<std::string, Ids, Error>;

// One thread uses it at a time. To destroy it is to abandon its sequences.
class Job {
 public:
  enum class Progress { kMore, kWaiting, kDone };

  Job(const Codec& codec, Scheduler& scheduler, Call call, std::vector<Input> inputs,
      std::shared_ptr<Doorbell> bell);
  ~Job() { mailbox->is_closed = true; }

  // Does a sentence's worth of work, or throws the call's error. After kWaiting, there is nothing
  // to do until the mailbox has news.
  Progress advance();
  seqport_results results() const;
  // Does all of that on this thread.
  seqport_results run();

  const std::shared_ptr<Mailbox> mailbox;
  const bool has_long_text;  // which `advance` may take far longer to read

 private:
  struct Ticket {
    size_t input;
    Document::Query query;
  };

  void prepare();
  void stream();
  bool read_mail();
  void accept(Sequence& sequence);
  void ask(size_t input, const std::vector<Document::Query>& queries);
  void on_input(size_t input, const std::function<void(Document&)>& action);
  Emit emitter(size_t input) const;

  const Codec& codec_;
  Scheduler& scheduler_;
  const Call& call_;
  std::vector<Input> inputs_;
  std::deque<Document> documents_;
  size_t prepared_ = 0, streamed_ = 0;                    // inputs
  std::map<int64_t, std::shared_ptr<const Plan>> plans_;  // by beams, which a retry may raise
  std::vector<Ticket> tickets_;
  Sequences unsent_;
  size_t unanswered_ = 0;
  Ids told_;  // of the sequence that is streaming
};

}  // namespace seqport
