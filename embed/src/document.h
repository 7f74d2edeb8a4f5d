// One input: its sentences, the layout between them, and the result that they make together.
#pragma once

#include "translator.h"

namespace seqport {

class Document {
 public:
  Document(const Translator& translator, const std::string& text, const Call& call);
  Document(const Translator& translator, Ids ids, const Call& call);
  explicit Document(const Error& error) : error_(error) {}

  // `results` are those of `sources`.
  Result joined(const Result* results) const;
  // Translates a sentence at a time, and passes on text as soon as it cannot change.
  Result streamed(const Translator& translator, const Call& call,
                  const std::function<void(int64_t, const std::string&)>& emit) const;

  std::vector<Ids> sources;

 private:
  void add(const Translator& translator, Ids ids, const Call& call);
  std::string gap(size_t index, const std::string& before) const;
  Result nth_best(const Result* results, size_t n) const;

  std::vector<std::string> layout_{""};  // before each source, and after the last
  bool is_cut_ = false;
  std::optional<Error> error_;
};

}  // namespace seqport
