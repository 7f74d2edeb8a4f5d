#include "platform.h"

#include <fstream>
#include <set>
#include <sstream>

#include "pattern.h"

namespace seqport {

std::string instruction_sets() {
  const Pattern heading(R"(^(flags|Features)\s*:)"), vector("^(avx|amx|asimd|sve|i8mm)");
  std::ifstream file("/proc/cpuinfo");
  std::string line, joined;
  while (std::getline(file, line) && !heading.find(line)) continue;
  std::istringstream words(file ? line : "");
  std::set<std::string> names;
  for (std::string word; words >> word;) {
    if (vector.find(word)) names.insert(word);
  }
  for (const auto& name : names) joined += (joined.empty() ? "" : " ") + name;
  return joined;
}

}  // namespace seqport
