// One attempt at translating a sentence so that its protected spans come out right.
//
// The model reads a stand-in for each span. If it loses, repeats or misplaces one, it gets another
// kind. The last resort is to translate the text on each side of the failed spans.
#pragma once

#include <list>

#include "checks.h"
#include "draft.h"
#include "masking.h"

namespace seqport {

// What the sentences of one input share.
struct Passage {
  // Calls `add` with each sentence and the layout before it, and returns the rest of `whole`.
  std::string lay_out(Span whole, const std::vector<Span>& parts,
                      const std::function<void(std::string, Span)>& add) const;

  const Codec& codec;
  const Call& call;
  std::string opening{};  // a language tag, or tokens such as <formal>, to go before each sentence
  std::string space{};    // what the target language puts between two sentences
  Masked masked{};
  std::optional<Checker> checker{};
};

class Attempt {
 public:
  // Some text for the model, or some layout that is copied.
  struct Part {
    Span span{};
    std::string copy, mask;
    std::vector<Span> spans;    // from the start of the part
    std::vector<size_t> forms;  // the kind of stand-in for each
    size_t drafts = 0;
    std::optional<Draft> draft;
    Ids source;  // while it waits for the model
    bool is_cut = false;
    std::vector<Result> outputs;  // the best first
  };
  using Place = std::list<Part>::iterator;

  // `numbers` are protected too, with their currencies and units.
  Attempt(const Passage& passage, Span whole, const std::vector<Span>& sentences, Numbers numbers);
  // A source that simply goes to the model.
  Attempt(const Passage& passage, Ids source);

  // Takes the model's result for a part. That may then wait again, or have new parts after it.
  void accept(Place part, Result result);
  bool is_waiting() const;
  // An unknown character is no reason to prefer another attempt, but every other warning is.
  Warnings faults() const;

  std::list<Part> parts;
  Warnings warnings;
  Numbers changed_numbers;

 private:
  void add_parts(Place before, Span whole, const std::vector<Span>& sentences);
  void prepare(Place part);
  void draft_again(Place part, const std::vector<Fate>& fates);
  void translate_around(Place part, const std::vector<Span>& cuts);

  const Passage& passage_;
  const Numbers numbers_;
};

Ids encoded(const Codec& codec, const std::string& whole, const Plan& plan);

}  // namespace seqport
