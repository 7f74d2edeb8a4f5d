// A bundle on one device: text to ids, batches, threads, and results in order.
#pragma once

#include <memory>
#include <mutex>

#include "error.h"
#include "graphs.h"
#include "seqport.h"
#include "tokenizer.h"

namespace seqport {

struct Result {
  std::string text;
  Ids ids;
  double score = 0;
  bool truncated = false;
};

class Translator {
 public:
  Translator(const std::filesystem::path& bundle, const seqport_open_options& options);

  bool takes_text() const { return source_.readable() && target_.readable(); }
  Ids encode(std::string text, const Plan& plan) const;
  std::vector<Result> translate(std::vector<Ids> sources, const Plan& plan, bool truncate) const;
  void self_test() const;

  const Manifest manifest;
  std::string device;

 private:
  void open_graphs(const std::string& asked, int threads);
  bool fit(Ids& source, const Plan& plan, bool truncate) const;
  std::vector<std::vector<size_t>> plan_batches(const std::vector<Ids>& sources,
                                                int64_t beams) const;

  const Tokenizer source_, target_;
  std::unique_ptr<Graphs> graphs_;
  size_t threads_, workers_, batch_size_;
  mutable std::mutex gpu_;
};

// Runs `action` for an input, and names that input in an error.
template <typename Action>
auto for_input(size_t index, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.status, "input " + std::to_string(index + 1) + ": " + error.what());
  }
}

}  // namespace seqport
