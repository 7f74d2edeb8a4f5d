// Comparing the numbers of a text and its translation by value, with their units.
#pragma once

#include <set>
#include <string>

namespace seqport {

using Numbers = std::set<std::string>;

// The source's numbers whose value, currency or unit the output has changed or lost.
Numbers changed_numbers(std::string_view source, std::string_view output);

}  // namespace seqport
