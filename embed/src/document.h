// One input: its sentences, the layout between them, and the result that they make together.
#pragma once

#include <memory>

#include "attempt.h"

namespace seqport {

// Translates sources that fit. One that fails gets its error as its result.
using Model = std::function<std::vector<Result>(const std::vector<Ids>&, const Call&)>;
using Emit = std::function<void(int64_t id, const std::string& text)>;

class Document {
 public:
  // The codec and the call must outlive it. It stays in place, since its attempts refer to it.
  Document(const Codec& codec, const Call& call) : passage_{codec, call} {}
  Document(const Document&) = delete;

  void read(const std::string& text);
  void read(Ids ids);
  // Does something to this input. A failure becomes its error, unless it ends the whole call.
  void guarded(const std::function<void()>& action);

  // Runs all of their sentences together, and then those that must be tried again.
  static void translate(std::list<Document>& documents, const Model& model, const Call& call);
  // Translates a sentence at a time, and passes on text as soon as it cannot change. It cannot take
  // that back, so a sentence that fails a check is only flagged.
  void stream(const Model& model, const Emit& emit);
  Result result() const;

  std::optional<seqport_error> error;

 private:
  struct Sentence {
    std::string gap;  // before it
    Span span{};
    std::unique_ptr<Attempt> best, retry;
    size_t remedies = 0;  // that have been tried or passed over
    Numbers numbers;      // to protect in a retry
    int64_t beams = 1;    // at least, for the retry in progress
  };

  Attempt* waiting_attempt(Sentence& sentence);
  void stream(Attempt& attempt, Attempt::Place part, const Model& model, const Emit& emit);
  Result nth_best(size_t n) const;

  Passage passage_;
  std::vector<Sentence> sentences_;
  std::string rest_;  // the layout after them
};

}  // namespace seqport
