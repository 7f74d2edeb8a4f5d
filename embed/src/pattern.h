// A regular expression over valid UTF-8, with Unicode's classes. Threads may share it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;
struct pcre2_real_match_context_8;

namespace seqport {

// Offsets in bytes.
struct Span {
  size_t start, end;

  std::string_view of(std::string_view text) const { return text.substr(start, end - start); }
  Span shifted(size_t by) const { return {start + by, end + by}; }
};

struct Match : Span {
  std::vector<std::optional<Span>> groups;  // from the first
};

class Pattern {
 public:
  // A caller's own pattern is refused if it is malformed, or backtracks too much on some text.
  explicit Pattern(const std::string& source, bool is_callers = false);

  // The first match from the offset `from` on. It may look behind that.
  std::optional<std::string_view> find(std::string_view text, size_t from = 0) const;
  bool is_in(std::string_view text) const { return run(text, 0, 0).has_value(); }
  std::optional<Match> at(std::string_view text, size_t offset) const;
  std::vector<Match> all(std::string_view text) const;
  // Replaces each match. `replacement` is in PCRE2's extended syntax, such as `\U$0`.
  std::string substituted(std::string_view text, std::string_view replacement) const;

 private:
  std::optional<Match> run(std::string_view text, size_t from, uint32_t options) const;

  std::shared_ptr<pcre2_real_code_8> code_;
  std::shared_ptr<pcre2_real_match_context_8> limits_;
  bool is_callers_;
};

// Where `part` ends in `text`, which holds it.
inline size_t end_of(std::string_view part, std::string_view text) {
  return part.data() + part.size() - text.data();
}

}  // namespace seqport
