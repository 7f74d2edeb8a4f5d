// The languages that a call may name, and the ids that each one sets. See docs/bundle.md.
#pragma once

#include <array>
#include <map>

#include "records.h"

namespace seqport {

using Language = std::optional<std::string>;

// What choosing a language puts in place of the manifest's own ids.
struct LanguageIds {
  std::optional<Ids> before_source, after_source;
  std::optional<int64_t> start, forced_first_id;
};

struct LanguageTable {
  struct Side {
    std::string name;  // "source" or "target"
    Language usual;
    std::map<std::string, LanguageIds> ids;  // by the model's own code
  };

  LanguageTable() = default;
  explicit LanguageTable(const nlohmann::json& manifest);

  // Returns the model's own code for `asked`, or else the side's default. Throws if it has none.
  Language choose(const Side& side, const Language& asked) const;

  Side source, target;
  // The marks around a tag such as ">>fra<<", if a text may begin with one to name its target.
  std::optional<std::array<std::string, 2>> tag_marks;

 private:
  Language own_code(const Side& side, const std::string& code) const;

  std::map<std::string, std::vector<std::string>> aliases_;
};

}  // namespace seqport
