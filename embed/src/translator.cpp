#include "translator.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>
#include <regex>

#include "denormals.h"
#include "search.h"
#include "seqport_kernels.h"
#include "text.h"

namespace seqport {
namespace {

constexpr size_t kMostBytes = 1 << 20, kLongestTag = 40;
constexpr int kSelfTestVersion = 1;

// ONNX Runtime counts the machine's cores, whatever affinity and container quota allow.
int available_cores() {
  int cores = std::max(1u, std::thread::hardware_concurrency());
#ifdef __linux__
  if (cpu_set_t allowed; !sched_getaffinity(0, sizeof allowed, &allowed))
    cores = CPU_COUNT(&allowed);
  if (double quota, period; std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)
    cores = std::min<int>(cores, std::ceil(quota / period));
#endif
  return cores;
}

}  // namespace

Translator::Translator(const std::filesystem::path& bundle, const seqport_open_options& options)
    : manifest(bundle, !options.skip_checksums),
      source_(manifest, manifest.source),
      target_(manifest, manifest.target) {
  require(manifest.unsupported.empty(), SEQPORT_UNSUPPORTED,
          "this library lacks the bundle's search setting " + manifest.unsupported);
  const auto [least, most] = std::minmax({options.threads, options.workers});
  require(least >= 0 && most <= 1024 && options.batch_size >= 0, SEQPORT_INVALID_ARGUMENT,
          "threads and workers must be from 0 to 1024, and batch_size at least 0");
  const int threads = options.threads ? options.threads : available_cores();
  workers_ = options.workers ? std::min(options.workers, threads) : threads;
  threads_ = threads, batch_size_ = options.batch_size;
  open_graphs(options.device ? options.device : "auto", threads - workers_ + 1);
  if (graphs_->on_gpu) workers_ = 1;
}

void Translator::open_graphs(const std::string& asked, int threads) {
  require(std::regex_match(asked, std::regex("auto|cpu|cuda(:[0-9]{1,4})?")),
          SEQPORT_INVALID_ARGUMENT, "the device is auto, cpu, cuda or cuda:N");
  if (asked != "cpu") {
    const int gpu = asked.size() > 4 ? std::stoi(asked.substr(5)) : 0;
    try {
      graphs_ = std::make_unique<Graphs>(manifest, gpu, threads);
      device = "cuda:" + std::to_string(gpu);
      return;
    } catch (const Error& error) {
      if (asked != "auto" || error.status != SEQPORT_UNAVAILABLE) throw;
    }
  }
  graphs_ = std::make_unique<Graphs>(manifest, std::nullopt, threads);
  device = "cpu";
}

Ids Translator::encode(std::string text, const Plan& plan) const {
  require(takes_text(), SEQPORT_UNSUPPORTED,
          "this bundle's tokenizer.json cannot be read from C; translate ids instead");
  require(text.size() <= kMostBytes, SEQPORT_INVALID_ARGUMENT, "longer than 1,048,576 bytes");
  try {
    nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    throw Error(SEQPORT_INVALID_ARGUMENT, "not valid UTF-8");
  }
  Ids ids = plan.before_source;
  const auto& [opening, closing] = manifest.tag_marks;
  if (const size_t end = text.substr(0, kLongestTag).find(closing, opening.size());
      manifest.target_tag == "source" && text.rfind(opening, 0) == 0 && end != text.npos) {
    ids = manifest.source_opening(text.substr(opening.size(), end - opening.size()));
    text.erase(0, end + closing.size());
  }
  if (without_leading_space(text).empty() || source_.encode(text).empty()) return {};
  for (const Ids& part : {source_.encode(manifest.prefix + text), plan.after_source})
    ids.insert(ids.end(), part.begin(), part.end());
  return ids;
}

// Returns whether it cut the source.
bool Translator::fit(Ids& ids, const Plan& plan, bool truncate) const {
  const auto is_outside = [&](int64_t id) { return id < 0 || id >= manifest.source.size; };
  require(std::none_of(ids.begin(), ids.end(), is_outside), SEQPORT_INVALID_ARGUMENT,
          "ids must be from 0 to " + std::to_string(manifest.source.size - 1));
  if (std::all_of(ids.begin(), ids.end(), [&](int64_t id) { return id == manifest.pad; }))
    ids.clear();
  const int64_t excess = int64_t(ids.size()) - manifest.source_limit;
  if (excess <= 0) return false;
  require(truncate, SEQPORT_INVALID_ARGUMENT,
          std::to_string(ids.size()) + " tokens, over this bundle's limit of " +
              std::to_string(manifest.source_limit));
  const auto closing =
      ids.end() - std::min<int64_t>(plan.after_source.size(), manifest.source_limit);
  ids.erase(closing - excess, closing);
  return true;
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
  const size_t usual =
      graphs_->on_gpu ? std::min<size_t>(256, 512 / beams) : std::min<size_t>(64, 128 / beams);
  const size_t sentences = batch_size_ ? batch_size_ : usual,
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

std::vector<Result> Translator::translate(std::vector<Ids> sources, const Plan& plan,
                                          bool truncate) const {
  manifest.admit(plan);
  std::vector<Result> results(sources.size());
  for (size_t i = 0; i < sources.size(); ++i)
    results[i].truncated = for_input(i, [&] { return fit(sources[i], plan, truncate); });
  const auto batches = plan_batches(sources, plan.beams);
  std::atomic<size_t> next = 0;
  const size_t workers = std::clamp<size_t>(batches.size(), 1, workers_);
  const auto work = [&] {
    seqport_kernels_use_threads(threads_ / workers);
    [[maybe_unused]] const FlushingDenormals flushing;
    for (size_t turn; (turn = next++) < batches.size();) {
      std::unique_lock lock(gpu_, std::defer_lock);
      if (graphs_->on_gpu) lock.lock();
      std::vector<const Ids*> batch;
      for (size_t i : batches[turn]) batch.push_back(&sources[i]);
      Decoding decoding(*graphs_, manifest, batch, plan.beams);
      auto index = batches[turn].begin();
      for (auto& [ids, score] : search(decoding, plan, batch.size())) {
        Result& result = results[*index++];
        const bool ended = contains(plan.end, ids.back());
        result.truncated |=
            !ended || (plan.forced_last_id && int64_t(ids.size()) == plan.max_new_tokens);
        if (ended) ids.pop_back();
        result = {target_.decode(ids, plan.keep_special_tokens), ids, score, result.truncated};
      }
    }
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < workers) others.push_back(std::async(std::launch::async, work));
  work();
  for (auto& other : others) other.get();
  return results;
}

void Translator::self_test() const {
  const auto file = manifest.path("selftest.json");
  const auto record = blaming(file, SEQPORT_BAD_BUNDLE, [&] {
    return parse_record(manifest.read("selftest.json"), file, kSelfTestVersion);
  });
  require(!record.at("cases").empty(), SEQPORT_BAD_BUNDLE, file + " has no cases; export again");
  int number = 0;
  for (const auto& test : record.at("cases")) {
    const auto expect = [&, name = "self-test case " + std::to_string(++number)](bool holds,
                                                                                 const char* what) {
      require(holds, SEQPORT_CHECK_FAILED, name + " fails on " + device + ": other " + what);
    };
    Plan plan = manifest.usual;
    plan.beams = test.at("beams");
    plan.max_new_tokens = test.at("max_new_tokens");
    manifest.set_languages(plan, language_at(test, "source_lang"),
                           language_at(test, "target_lang"));
    const Ids source = test.at("source_ids").get<Ids>();
    const Result result = translate({source}, plan, false)[0];
    expect(!takes_text() || encode(test.at("text"), plan) == source, "source ids");
    expect(result.ids == test.at("token_ids").get<Ids>(), "tokens");
    expect(!takes_text() || result.text == test.at("translation"), "text");
    expect(std::abs(result.score - test.at("score").get<double>()) <=
               test.at("score_tolerance").get<double>(),
           "scores");
  }
}

}  // namespace seqport
