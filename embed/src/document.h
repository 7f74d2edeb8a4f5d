// One input: its sentences, the layout between them, and the result that they make together.
//
// The model reads a stand-in for each protected span. If it loses, repeats or misplaces one, it
// gets another kind. The last resort is to translate the text on each side of the failed spans.
#pragma once

#include <list>

#include "draft.h"
#include "masking.h"

namespace seqport {

// Translates sources that fit. One that fails gets its error as its result.
using Model = std::function<std::vector<Result>(const std::vector<Ids>&, const Call&)>;
using Emit = std::function<void(int64_t id, const std::string& text)>;

class Document {
 public:
  // The codec and the call must outlive it. It stays in place, since its parts view its text.
  Document(const Codec& codec, const Call& call) : codec_(codec), call_(call) {}
  Document(const Document&) = delete;

  void read(const std::string& text);
  void read(Ids ids);
  void fail(const Error& cause) { error = {cause.status, cause.what()}; }

  // Runs all of their sentences together, and then those that must be tried again.
  static void translate(std::list<Document>& documents, const Model& model, const Call& call);
  // Translates a sentence at a time, and passes on text as soon as it cannot change.
  void stream(const Model& model, const Emit& emit);
  Result result() const;

  std::optional<seqport_error> error;

 private:
  // A sentence, or some layout that is copied.
  struct Part {
    Span span{};
    std::string copy;
    std::vector<Span> spans;    // from the start of the sentence
    std::vector<size_t> forms;  // the kind of stand-in for each
    size_t attempts = 0;
    std::optional<Draft> draft;
    Ids source;                   // while it waits for the model
    std::vector<Result> outputs;  // the best first
  };
  using Place = std::list<Part>::iterator;

  void add_parts(Place before, Span whole, const std::vector<Span>& sentences);
  void prepare(Place part);
  void accept(Place part, Result result);
  void retry(Place part, const std::vector<Fate>& fates);
  void translate_around(Place part, const std::vector<Span>& cuts);
  Result nth_best(size_t n) const;

  const Codec& codec_;
  const Call& call_;
  std::string opening_;  // a language tag, or tokens such as <formal>, to go before each sentence
  std::string space_;    // what the target language puts between two sentences
  Masked masked_;
  std::list<Part> parts_;
  bool is_cut_ = false;
};

}  // namespace seqport
