// A regular expression over valid UTF-8, with Unicode's classes. Threads may share it.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;

namespace seqport {

class Pattern {
 public:
  explicit Pattern(const char* source);

  // The first match from the offset `from` on. It may look behind that.
  std::optional<std::string_view> find(std::string_view text, size_t from = 0) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

// Where `part` ends in `text`, which holds it.
inline size_t end_of(std::string_view part, std::string_view text) {
  return part.data() + part.size() - text.data();
}

}  // namespace seqport
