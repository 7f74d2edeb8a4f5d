#include "text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace seqport {
namespace {

constexpr auto kSpaces = " \t\n\v\f\r";

bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

}  // namespace

std::string with_plain_spaces(std::string text) {
  for (const std::string space :
       {"\x1c",   "\x1d",   "\x1e",   "\x1f",   "\xc2\x85", "\u00a0", "\u1680", "\u2000",
        "\u2001", "\u2002", "\u2003", "\u2004", "\u2005",   "\u2006", "\u2007", "\u2008",
        "\u2009", "\u200a", "\u2028", "\u2029", "\u202f",   "\u205f", "\u3000"}) {
    for (size_t at = 0; (at = text.find(space, at)) != text.npos;)
      text.replace(at, space.size(), space.size(), ' ');
  }
  return text;
}

std::string_view without_leading_space(std::string_view text) {
  const size_t first = with_plain_spaces(std::string(text)).find_first_not_of(kSpaces);
  return text.substr(std::min(first, text.size()));
}

std::string_view without_trailing_space(std::string_view text) {
  return text.substr(0, with_plain_spaces(std::string(text)).find_last_not_of(kSpaces) + 1);
}

std::string replaced(std::string_view text, std::string_view old, std::string_view by) {
  std::string result;
  for (size_t at; (at = text.find(old)) != text.npos; text.remove_prefix(at + old.size()))
    result.append(text.substr(0, at)).append(by);
  return result.append(text);
}

std::string_view first_character(std::string_view text) {
  size_t size = 1;
  while (size < text.size() && is_continuation(text[size])) ++size;
  return text.substr(0, size);
}

size_t count_characters(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

std::string without_nul(std::string_view text) { return replaced(text, {"\0", 1}, "\ufffd"); }

std::string as_valid_utf8(const std::string& bytes) {
  using nlohmann::json;
  return json::parse(json(bytes).dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace seqport
