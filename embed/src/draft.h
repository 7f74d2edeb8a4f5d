// What the model reads in place of a sentence's spans, and putting the real ones back.
#pragma once

#include "call.h"
#include "rules.h"
#include "spelling.h"

namespace seqport {

enum class Fate { kKept, kLost, kOvertaken };

// One way to give the model a sentence. Its text and mask must outlive it.
class Draft {
 public:
  // `forms` holds the kind of stand-in for each of `spans`.
  Draft(std::string_view text, std::string_view mask, std::vector<Span> spans,
        const std::vector<size_t>& forms, const Spelling& spelling, const Call& call);

  // Whether the model's output will be the translation, as it is.
  bool is_plain() const { return spans_.empty() && !in_capitals_ && accelerator_ == text_.npos; }
  // Replaces only the stand-ins, with the spaces that were put beside them.
  std::vector<Fate> restore(std::string& output) const;

  std::string given;

 private:
  void choose_stand_ins(const std::vector<size_t>& forms);
  bool is_glued_before(Span span) const {
    return pattern("gluedBefore").at(mask_, span.start).has_value();
  }
  bool is_glued_after(Span span) const {
    return pattern("gluedAfter").at(mask_, span.end).has_value();
  }
  bool keeps_order(Span span) const;
  bool is_invented(Span span, std::string_view output) const;
  std::vector<std::optional<Span>> find(std::string_view output) const;
  Edit accelerating(std::string_view output) const;

  std::string_view text_, mask_;
  std::vector<Span> spans_;
  std::vector<std::string> stand_ins_;
  size_t accelerator_;
  bool in_capitals_;
};

}  // namespace seqport
