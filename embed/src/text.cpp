#include "text.h"

#include <utf8/checked.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace seqport {
namespace {

constexpr auto kSpaces = " \t\n\v\f\r";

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
  auto end = text.begin();
  if (!text.empty()) utf8::next(end, text.end());
  return text.substr(0, end - text.begin());
}

size_t count_characters(std::string_view text) { return utf8::distance(text.begin(), text.end()); }

bool is_utf8(std::string_view bytes) { return utf8::is_valid(bytes.begin(), bytes.end()); }

std::string without_nul(std::string_view text) { return replaced(text, {"\0", 1}, "\ufffd"); }

// nlohmann-json writes as many U+FFFD as Python does, and utfcpp fewer.
std::string as_valid_utf8(const std::string& bytes) {
  using nlohmann::json;
  return json::parse(json(bytes).dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace seqport
