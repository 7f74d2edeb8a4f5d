#pragma once

#include <chrono>
#include <functional>

#include "error.h"
#include "manifest.h"
#include "pattern.h"
#include "results.h"

namespace seqport {

// Ends a whole call, where an Error may belong to one input.
struct Stopped : Error {
  using Error::Error;
};

// What one call asks for.
struct Call {
  explicit Call(Plan plan) : plan(std::move(plan)) {}

  bool is_cancelled() const { return cancellation && *cancellation; }
  bool is_overdue() const { return deadline && std::chrono::steady_clock::now() > *deadline; }

  void require_time() const {
    if (is_cancelled()) throw Stopped(SEQPORT_CANCELLED, "the call was cancelled");
    if (is_overdue()) throw Stopped(SEQPORT_TIMED_OUT, "the call took longer than timeout_ms");
  }

  Plan plan;
  bool raw = true, truncate = false, keep_going = false;
  bool splits = false, protects = false, checks = false;
  std::vector<Pattern> patterns;  // the caller's own, to protect
  bool grows_early = false;       // a GPU's cache, so that a short self-test sees it grow
  std::optional<std::chrono::steady_clock::time_point> deadline;
  std::shared_ptr<const std::atomic<bool>> cancellation;
  std::function<void(size_t input, int64_t id, const std::string& text)> on_token;
};

}  // namespace seqport
