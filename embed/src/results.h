// What a search finds, and what seqport.h leaves opaque.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "records.h"
#include "seqport.h"

struct seqport_error {
  seqport_status status;
  std::string message;
};

struct seqport_cancellation {
  // Calls share it, so the caller may free this before they end.
  std::shared_ptr<std::atomic<bool>> is_cancelled = std::make_shared<std::atomic<bool>>(false);
};

namespace seqport {
struct Result;
}

struct seqport_results {
  std::vector<seqport::Result> each;
};

namespace seqport {

using Warnings = std::set<std::string>;

struct Hypothesis {
  Ids ids;  // no start id; the end id is last, unless the length limit came first
  double score;
};

struct Result {
  std::string text;
  std::vector<int64_t> ids;
  double score = 0;
  bool truncated = false;
  Warnings warnings;
  std::string listed_warnings;  // for the caller, in a finished result
  seqport_results alternatives;
  std::optional<seqport_error> error;
};

}  // namespace seqport
