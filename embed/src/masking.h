// Finding the spans of a text that must come back as they are.
//
// A text's mask is a copy of the same length, in which each protected byte is replaced by a control
// character that says its kind. Later rules read the mask, so nothing inside a span can end a
// sentence or begin another span.
#pragma once

#include "call.h"
#include "codec.h"

namespace seqport {

struct Masked {
  std::string text;  // without its invisible characters
  std::string mask;
  Warnings warnings;
};

void cover(std::string& mask, Span span, const std::string& kind);
Masked mask_spans(const std::string& text, const Codec& codec, const Call& call);

}  // namespace seqport
