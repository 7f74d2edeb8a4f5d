#include "pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "error.h"

namespace seqport {
namespace {

PCRE2_SPTR units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

std::string message_of(int error) {
  PCRE2_UCHAR message[256] = {};
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

}  // namespace

Pattern::Pattern(const std::string& source, bool is_callers)
    : limits_(pcre2_match_context_create(nullptr), pcre2_match_context_free),
      is_callers_(is_callers) {
  int error;
  PCRE2_SIZE where;
  code_.reset(
      pcre2_compile(units(source), source.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C,
                    &error, &where, nullptr),
      pcre2_code_free);
  if (!code_) {
    throw Error(is_callers ? SEQPORT_INVALID_ARGUMENT : SEQPORT_FAILED,
                "a pattern is not a regular expression (" + message_of(error) + ")");
  }
  if (!limits_) throw std::bad_alloc();
  if (!is_callers) {  // ours take linear time, which on a long text is over the usual limits
    pcre2_set_match_limit(limits_.get(), UINT32_MAX);
    pcre2_set_depth_limit(limits_.get(), UINT32_MAX);
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where it cannot, PCRE2 interprets
  }
}

std::optional<std::string_view> Pattern::find(std::string_view text, size_t from) const {
  const auto match = from < text.size() ? run(text, from, 0) : std::nullopt;
  if (!match) return {};
  return match->of(text);
}

std::optional<Match> Pattern::at(std::string_view text, size_t offset) const {
  return run(text, offset, PCRE2_ANCHORED);
}

std::vector<Match> Pattern::all(std::string_view text) const {
  std::vector<Match> found;
  for (auto match = run(text, 0, 0); match;) {
    const Match& last = found.emplace_back(std::move(*match));
    match = run(text, last.end, last.start == last.end ? PCRE2_NOTEMPTY_ATSTART : 0);
  }
  return found;
}

std::string Pattern::substituted(std::string_view text, std::string_view replacement) const {
  constexpr uint32_t kOptions = PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_EXTENDED |
                                PCRE2_SUBSTITUTE_OVERFLOW_LENGTH | PCRE2_NO_UTF_CHECK;
  std::string output;
  PCRE2_SIZE size = text.size() + 1;
  int status;
  do {  // if there is too little room, `size` becomes what is needed
    output.resize(size);
    status = pcre2_substitute(code_.get(), units(text), text.size(), 0, kOptions, nullptr,
                              limits_.get(), units(replacement), replacement.size(),
                              reinterpret_cast<PCRE2_UCHAR*>(output.data()), &size);
  } while (status == PCRE2_ERROR_NOMEMORY && size > output.size());
  if (status < 0) throw Error(SEQPORT_FAILED, "a pattern failed (" + message_of(status) + ")");
  return output.substr(0, size);
}

std::optional<Match> Pattern::run(std::string_view text, size_t from, uint32_t options) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  if (!data) throw std::bad_alloc();
  const auto match_with = [&](uint32_t more) {
    return pcre2_match(code_.get(), units(text), text.size(), from,
                       options | more | PCRE2_NO_UTF_CHECK, data.get(), limits_.get());
  };
  int status = match_with(0);
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = match_with(PCRE2_NO_JIT);  // a very long match
  if (status == PCRE2_ERROR_NOMATCH) return {};
  if (status < 0) {
    throw Error(is_callers_ ? SEQPORT_INVALID_ARGUMENT : SEQPORT_FAILED,
                "a pattern failed (" + message_of(status) + ")");
  }
  const PCRE2_SIZE* edges = pcre2_get_ovector_pointer(data.get());
  Match match{{edges[0], edges[1]}, {}};
  for (size_t n = 1; n < pcre2_get_ovector_count(data.get()); ++n) {
    match.groups.emplace_back();
    if (edges[2 * n] != PCRE2_UNSET) match.groups.back() = Span{edges[2 * n], edges[2 * n + 1]};
  }
  return match;
}

}  // namespace seqport
