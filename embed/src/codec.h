// Text to source ids, and output ids to a result. It needs a manifest, and no ONNX Runtime.
#pragma once

#include "manifest.h"
#include "results.h"
#include "spelling.h"
#include "tokenizer.h"

namespace seqport {

class Codec {
 public:
  // The manifest must outlive the codec.
  explicit Codec(const Manifest& manifest);

  bool takes_text() const { return source.readable() && target.readable(); }
  // Checks a text. Returns the language tag that begins it, if any, and the rest.
  std::pair<std::string_view, std::string_view> split_tag(const std::string& text) const;
  // The model's own code for the target that `tag` names, or the plan's if `tag` is empty.
  Language target_of(std::string_view tag, const Plan& plan) const;
  // A whole source, however long it is. A blank text gives no ids.
  Ids encode(std::string_view tag, std::string_view text, const Plan& plan) const;
  // The same, even if the target's tag is missing, as in self-tests up to format 3.
  Ids encode_as_given(std::string_view tag, std::string_view text, const Plan& plan) const;
  std::string decode(const Ids& ids, const Plan& plan, bool mark_unknown) const;
  // Checks a source, and returns whether it had to be cut.
  bool fit(Ids& ids, const Plan& plan, bool truncate) const;
  Result result_of(const Ids& source_ids, Hypothesis found, const Plan& plan,
                   bool mark_unknown) const;

  const Manifest& manifest;
  const Tokenizer source, target;
  const Spelling spelling{source, manifest.source};
};

}  // namespace seqport
