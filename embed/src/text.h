// White space as Unicode has it, and UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace seqport {

// Turns the white space that is not ASCII's into spaces, a byte for a byte.
std::string with_plain_spaces(std::string text);
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);
std::string replaced(std::string_view text, std::string_view old, std::string_view by);
// These two take valid UTF-8.
std::string_view first_character(std::string_view text);
size_t count_characters(std::string_view text);
bool is_utf8(std::string_view bytes);
// A NUL would end the text for the caller, so it shows as U+FFFD.
std::string without_nul(std::string_view text);
// Puts U+FFFD in place of what is not UTF-8.
std::string as_valid_utf8(const std::string& bytes);

}  // namespace seqport
