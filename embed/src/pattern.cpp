#include "pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "error.h"

namespace seqport {

Pattern::Pattern(const char* source) {
  int error;
  PCRE2_SIZE where;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source), PCRE2_ZERO_TERMINATED,
                            PCRE2_UTF | PCRE2_UCP, &error, &where, nullptr),
              pcre2_code_free);
  require(bool(code_), SEQPORT_FAILED, "PCRE2 cannot compile a pattern");
}

std::optional<std::string_view> Pattern::find(std::string_view text, size_t from) const {
  if (from >= text.size()) return {};
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                 text.size(), from, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
  if (status == PCRE2_ERROR_NOMATCH) return {};
  require(status >= 0, SEQPORT_FAILED, "PCRE2 failed");
  const PCRE2_SIZE* span = pcre2_get_ovector_pointer(match.get());
  return text.substr(span[0], span[1] - span[0]);
}

}  // namespace seqport
