#include "translator.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>
#include <utility>

#include "cores.h"
#include "denormals.h"
#include "pattern.h"
#include "selftest.h"
#include "seqport_kernels.h"
#include "text.h"

namespace seqport {
namespace {

std::string kernels_setting() {
  const char* value = std::getenv("SEQPORT_KERNELS");
  return value ? value : "";
}

}  // namespace

Translator::Translator(const std::filesystem::path& bundle, const seqport_open_options& options)
    : manifest(bundle, !options.skip_checksums), codec(manifest), options_(options) {
  const auto [least, most] = std::minmax({options.threads, options.workers});
  require(least >= 0 && most <= 1024 && options.batch_size >= 0, SEQPORT_INVALID_ARGUMENT,
          "threads and workers must be from 0 to 1024, and batch_size at least 0");
  const int threads = options.threads ? options.threads : available_cores();
  workers_ = options.workers ? std::min(options.workers, threads) : threads;
  threads_ = threads;
  open_graphs(options.device ? options.device : "auto");
}

void Translator::open_graphs(const std::string& asked) {
  require(Pattern(R"(^(auto|cpu|cuda(:[0-9]{1,4})?)\z)").find(as_valid_utf8(asked)).has_value(),
          SEQPORT_INVALID_ARGUMENT, "the device is auto, cpu, cuda or cuda:N");
  std::string reason;
  if (asked == "auto" && manifest.precision == "int8") {
    reason = "int8 runs on the CPU only";
  } else if (asked != "cpu") {
    const int gpu = asked.size() > 4 ? std::stoi(asked.substr(5)) : 0;
    try {
      open_on(gpu);
      workers_ = 1;
      return log("device: " + device);
    } catch (const Error& error) {
      if (asked != "auto" || error.status == SEQPORT_BAD_BUNDLE) throw;
      reason = {error.what(), std::strcspn(error.what(), ";\n")};
      if (error.status == SEQPORT_CHECK_FAILED) fallback = reason;
    }
  }
  open_on(std::nullopt);
  log("device: cpu" + (reason.empty() ? "" : " (" + reason + ")"));
  const bool is_named = !kernels_setting().empty() && kernels_setting() != "off";
  if (is_named && manifest.precision == "int8" && manifest.operators &&
      !seqport_kernels_instruction_set()) {
    log("SEQPORT_KERNELS names no instruction set that this processor has; the kernels are not "
        "used");
  }
}

// If the kernels fail the self-test, stock operators are tried.
void Translator::open_on(std::optional<int> gpu) {
  device = gpu ? "cuda:" + std::to_string(*gpu) : "cpu";
  try {
    open_and_test(gpu, /*allow_kernels=*/kernels_setting() != "off");
  } catch (const Error& error) {
    if (!graphs_ || !graphs_->platform.kernels) throw;
    open_and_test(gpu, /*allow_kernels=*/false);
    fallback = "with the kernels, " + std::string(error.what());
    log("the kernels are wrong here (" + std::string(error.what()) + "); using stock operators");
  }
}

void Translator::open_and_test(std::optional<int> gpu, bool allow_kernels) {
  graphs_.reset();  // first, or the weights would be held twice
  graphs_ = std::make_unique<Graphs>(manifest, gpu, allow_kernels, threads_, workers_);
  if (const auto& reason = graphs_->kernels_failure; !reason.empty())
    log("the CUDA kernels do not load (" + reason + "); using stock operators");
  const Platform& here = graphs_->platform;
  const auto& verified = manifest.platforms;
  if (here.hardware.empty() || !std::count(verified.begin(), verified.end(), here))
    self_test_at_open(*this);
}

// Of similar lengths, the longest first, and without the empty sources.
std::vector<std::vector<size_t>> Translator::plan_batches(const std::vector<Ids>& sources,
                                                          int64_t beams) const {
  std::vector<size_t> order;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!sources[i].empty()) order.push_back(i);
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return sources[a].size() > sources[b].size(); });
  const size_t hypotheses = graphs_->on_gpu ? 1024 : graphs_->is_fused ? 64 : 128;
  const size_t sentences = options_.batch_size ? options_.batch_size
                                               : hypotheses / std::max<size_t>(2, beams),
               tokens = std::max<size_t>((graphs_->on_gpu ? 32 : 48) * sentences, 1024);
  const size_t most = std::min(sentences, (order.size() + workers_ - 1) / workers_);
  std::vector<std::vector<size_t>> batches;
  for (size_t i : order) {
    if (batches.empty() ||
        batches.back().size() >= std::min(most, tokens / sources[batches.back()[0]].size()))
      batches.emplace_back();
    batches.back().push_back(i);
  }
  return batches;
}

std::vector<Result> Translator::translate(const std::vector<Ids>& sources, const Call& call) const {
  std::vector<Result> results(sources.size());
  const auto batches = plan_batches(sources, call.plan.beams);
  const size_t workers = std::clamp<size_t>(batches.size(), 1, workers_);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    [[maybe_unused]] const FlushingDenormals flushing;
    seqport_kernels_use_threads(threads_ / workers);
    for (size_t turn; (turn = next++) < batches.size();)
      run_or_halve(batches[turn], sources, call, results);
  };
  std::vector<std::future<void>> others;
  try {
    while (others.size() + 1 < workers) others.push_back(std::async(std::launch::async, work));
  } catch (const std::system_error&) {  // fewer threads do the same work
  }
  work();
  for (auto& other : others) other.get();
  return results;
}

// A batch that fails starts again in halves, until the sentence that causes it is alone.
void Translator::run_or_halve(const Batch& batch, const std::vector<Ids>& sources, const Call& call,
                              std::vector<Result>& results) const {
  static const Pattern shortage(
      "out of memory|Failed to allocate|Available memory of|ALLOC_FAILED|bad_alloc");
  seqport_error failure;
  try {
    return run(batch, sources, call, results);
  } catch (const Stopped&) {
    throw;
  } catch (const Error& error) {
    failure = {error.status, error.what()};
  } catch (const std::exception& error) {
    failure = {SEQPORT_FAILED, as_valid_utf8({error.what(), std::strcspn(error.what(), "\n")})};
    if (shortage.find(failure.message)) {
      failure = {SEQPORT_UNAVAILABLE, device + " has not enough memory for one sentence"};
      log(device + " ran out of memory with " + std::to_string(batch.size()) + " sentence(s)");
    }
  }
  if (batch.size() == 1) {
    results[batch[0]].error = failure;
    return;
  }
  const auto middle = batch.begin() + batch.size() / 2;
  run_or_halve({batch.begin(), middle}, sources, call, results);
  run_or_halve({middle, batch.end()}, sources, call, results);
}

void Translator::run(const Batch& batch, const std::vector<Ids>& sources, const Call& call,
                     std::vector<Result>& results) const {
  std::unique_lock lock(gpu_, std::defer_lock);
  if (graphs_->on_gpu) lock.lock();
  call.require_time();
  std::vector<const Ids*> own;
  for (size_t i : batch) own.push_back(&sources[i]);
  Decoding decoding(*graphs_, manifest, own, call.plan.beams, call.grows_early);
  size_t length = 0;
  const auto finished = search(decoding, call.plan, batch.size(), [&](const Ids& ids) {
    if (call.on_step && ids.size() > std::exchange(length, ids.size())) call.on_step(ids);
    call.require_time();
  });
  for (size_t row = 0; row < batch.size(); ++row) {
    const auto& found = finished[row];
    require(!found.empty(), SEQPORT_INVALID_ARGUMENT,
            "the search options ban every token that could come next");
    const auto result_of = [&](const Hypothesis& hypothesis) {
      return codec.result_of(*own[row], hypothesis, call.plan, /*mark_unknown=*/!call.raw);
    };
    Result& result = results[batch[row]] = result_of(found[0]);
    for (size_t n = 1; n < std::min<size_t>(found.size(), call.plan.n_best); ++n)
      result.alternatives.each.push_back(result_of(found[n]));
  }
}

void Translator::log(const std::string& line) const {
  if (options_.log) options_.log(options_.log_context, line.c_str());
}

}  // namespace seqport
