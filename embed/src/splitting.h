// Where the sentences of a masked text lie. What is left between them is its layout.
#pragma once

#include "pattern.h"

namespace seqport {

std::vector<Span> split_sentences(std::string_view mask, const std::string& language);
size_t count_sentences(std::string_view text, const std::string& language);
// Cuts at the middle match of the first of `divisions` that has any: commas, say, or else spaces.
std::vector<Span> halves(std::string_view mask, Span span,
                         const std::vector<std::string>& divisions);
// Leaves out the spaces and ornaments at its edges. Without a letter, it is no sentence.
std::optional<Span> trimmed(std::string_view mask, Span span);

}  // namespace seqport
