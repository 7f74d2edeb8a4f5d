// One input: its sentences, the layout between them, and the result that they make together.
#pragma once

#include <memory>

#include "attempt.h"

namespace seqport {

using Emit = std::function<void(int64_t id, const std::string& text)>;

class Document {
 public:
  // A source for the model. It fits the bundle's limit.
  struct Query {
    size_t sentence;
    Attempt::Place part;
    int64_t beams;
  };

  // The codec and the call must outlive it. It stays in place, since its attempts refer to it.
  Document(const Codec& codec, const Call& call) : passage_{codec, call} {}
  Document(const Document&) = delete;

  void read(const std::string& text);
  void read(Ids ids);
  // Does something to this input. A failure becomes its error, unless it ends the whole call.
  void guarded(const std::function<void()>& action);

  bool is_prepared() const { return prepared_ == sentences_.size(); }
  // Prepares one more sentence, and returns its first queries.
  std::vector<Query> prepare();
  // Takes the model's answer, and returns the queries that follow from it, such as a retry.
  std::vector<Query> accept(const Query& query, Result result);

  // A stream asks one query at a time, in place of those above, and passes on text as soon as it
  // cannot change. It cannot take that back, so a sentence that fails a check is only flagged.
  // This goes on as far as the next query, or to the end.
  std::optional<Query> stream(const Emit& emit);
  // Takes that query's output so far, which has grown by one id.
  void stream_token(const Ids& ids, const Emit& emit);

  Result result() const;

  std::optional<seqport_error> error;

 private:
  struct Sentence {
    std::string gap;  // before it
    Span span{};
    std::unique_ptr<Attempt> best, retry;
    size_t remedies = 0;    // that have been tried or passed over
    Numbers numbers;        // to protect in a retry
    int64_t beams = 1;      // at least, for the retry in progress
    size_t unanswered = 0;  // queries
  };
  struct Cursor {
    size_t sentence = 0;
    std::optional<Attempt::Place> part;
    size_t sent = 0;  // bytes of that part's text
  };

  Attempt* waiting_attempt(Sentence& sentence);
  std::vector<Query> next_queries(size_t sentence);
  void stream_rest(const Attempt::Part& part, const Emit& emit);
  Result nth_best(size_t n) const;

  Passage passage_;
  std::vector<Sentence> sentences_;
  std::string rest_;  // the layout after them
  size_t prepared_ = 0;
  Cursor cursor_;  // how far a stream has come
};

}  // namespace seqport
