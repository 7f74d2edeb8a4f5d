// A bundle on one device: batches, threads, and results in order.
#pragma once

#include <memory>
#include <mutex>

#include "call.h"
#include "codec.h"
#include "graphs.h"
#include "results.h"
#include "search.h"

namespace seqport {

class Translator {
 public:
  Translator(const std::filesystem::path& bundle, const seqport_open_options& options);

  // The sources must fit. One that fails gets its error as its result.
  std::vector<Result> translate(const std::vector<Ids>& sources, const Call& call) const;
  void log(const std::string& line) const;

  const Manifest manifest;
  const Codec codec;
  std::string device;
  std::string fallback;  // how the GPU or the kernels failed the self-test, if they were given up

 private:
  using Batch = std::vector<size_t>;

  void open_graphs(const std::string& asked);
  void open_on(std::optional<int> gpu);
  void open_and_test(std::optional<int> gpu, bool allow_kernels);
  std::vector<Batch> plan_batches(const std::vector<Ids>& sources, int64_t beams) const;
  void run(const Batch& batch, const std::vector<Ids>& sources, const Call& call,
           std::vector<Result>& results) const;
  void run_or_halve(const Batch& batch, const std::vector<Ids>& sources, const Call& call,
                    std::vector<Result>& results) const;

  const seqport_open_options options_;  // whose `device` is not kept alive
  std::unique_ptr<Graphs> graphs_;
  size_t threads_, workers_;
  mutable std::mutex gpu_;
};

}  // namespace seqport
