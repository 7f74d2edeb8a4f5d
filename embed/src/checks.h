// Signs that a translation is wrong, which need no reference and no second model.
#pragma once

#include "codec.h"
#include "numbers.h"

namespace seqport {

class Checker {
 public:
  // The codec and the plan must outlive it. A leading tag may name another `target` than the plan.
  Checker(const Codec& codec, const Plan& plan, const Language& target);

  // Adds what is wrong with an output to `warnings`, and its changed numbers to `numbers`.
  void check(std::string_view source, const Result& output, Warnings& warnings,
             Numbers& numbers) const;

 private:
  using Words = std::vector<std::string>;

  bool has_wrong_length(std::string_view source, const Result& output) const;
  bool is_copy(const Words& source_words, const Words& words, double score) const;

  const Codec& codec_;
  const Plan& plan_;
  Language target_;
  Usual usual_;
};

}  // namespace seqport
