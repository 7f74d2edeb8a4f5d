// mixed_calls BUNDLE SEED TOLERANCE [TARGET...]: calls with mixed options run together, while some
// are cancelled, some time out and allocations fail. Each must get one error, or else what it gets
// alone, with its scores within the tolerance.
#include <dlfcn.h>
#include <execinfo.h>
#include <sanitizer/common_interface_defs.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <deque>
#include <future>
#include <map>
#include <random>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include "checks.h"

namespace {

std::atomic<uint64_t> allocations = 0, failure_period = 0;

bool is_in(const char* name, void* address) {
  char place[512];
  __sanitizer_symbolize_pc(address, "%m %f", place, sizeof place);
  return std::strstr(place, name);
}

// ONNX Runtime's and SentencePiece's own allocations are spared: they do not survive every failure.
bool may_fail(void* caller) {
  void* frames[16];
  const auto is_tokenizing = [](void* frame) { return is_in("sentencepiece::", frame); };
  return is_in("libseqport", caller) &&
         std::none_of(frames, frames + backtrace(frames, std::size(frames)), is_tokenizing);
}

}  // namespace

void* operator new(size_t size) {
  static const auto usual = reinterpret_cast<void* (*)(size_t)>(dlsym(RTLD_NEXT, "_Znwm"));
  const uint64_t period = failure_period.load(std::memory_order_relaxed);
  if (period && allocations.fetch_add(1, std::memory_order_relaxed) % period == 0 &&
      may_fail(__builtin_return_address(0)))
    throw std::bad_alloc();
  return usual(size);
}

namespace {

const char* const kTexts[] = {
    "I like tea.",
    "Where is the station?",
    "",
    "Go.",
    "Tom has 25 books. He reads every day, and never watches television.",
    "Hello, {name}! See https://example.org/a now.",
    "It rained all day, so we stayed at home.\n\nThen we slept.",
    "The quarterly amortisation schedule was renegotiated in 1,472 ways."};

struct Outcome {
  seqport_status status;
  std::string content;  // the results' other fields, or the error's message
  std::vector<double> scores;
};

double tolerance;

bool operator==(const Outcome& a, const Outcome& b) {
  const auto is_close = [](double x, double y) { return std::abs(x - y) <= tolerance; };
  return a.status == b.status && a.content == b.content &&
         std::equal(a.scores.begin(), a.scores.end(), b.scores.begin(), b.scores.end(), is_close);
}

void describe(const seqport_results* results, std::ostream& out, std::vector<double>& scores) {
  for (size_t i = 0, length; i < seqport_results_count(results); ++i) {
    const int64_t* ids = seqport_results_ids(results, i, &length);
    for (size_t j = 0; j < length; ++j) out << ids[j] << ' ';
    out << seqport_results_text(results, i) << seqport_results_truncated(results, i)
        << seqport_results_warnings(results, i) << '\n';
    scores.push_back(seqport_results_score(results, i));
    describe(seqport_results_alternatives(results, i), out, scores);
  }
}

struct Trial {
  Trial(const seqport_translator* translator, std::mt19937& random,
        const std::vector<const char*>& targets)
      : translator(translator), options(usual(translator)) {
    const auto one_in = [&](int n) { return random() % n == 0; };
    for (int count = one_in(8) ? 12 : 1 + random() % 2; count--;)
      texts.push_back(kTexts[random() % std::size(kTexts)]);
    options.beams = one_in(3) ? 2 + random() % 2 : 1;
    options.n_best = 1 + random() % options.beams;
    options.max_new_tokens = one_in(20) ? 40 : 3 + random() % 12;
    options.min_new_tokens = one_in(4) ? options.max_new_tokens : 0;
    options.no_repeat_ngram_size = one_in(3) ? 2 : 0;
    options.repetition_penalty = one_in(3) ? 1.3 : 1;
    options.length_penalty = one_in(3) ? 0.5 : 1;
    options.raw = one_in(3);
    options.no_checks = one_in(2);
    if (!targets.empty()) options.target_lang = targets[random() % targets.size()];
    blocks = one_in(4);
    is_cancelled = one_in(6);
    timeout_ms = one_in(6) ? 1 << random() % 10 : 0;
    if (options.beams == 1 && (timeout_ms || one_in(4))) {
      options.token_context = this;
      options.on_token = [](void* context, size_t input, int64_t id, const char* text) {
        auto& trial = *static_cast<Trial*>(context);
        trial.streamed += std::to_string(input) + std::to_string(id) + text;
        if (trial.timeout_ms) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        return 0;
      };
    }
  }

  Outcome outcome_of(seqport_results* results, seqport_error* error) {
    check(!results != !error, "a call gets either results or an error");
    std::ostringstream content;
    std::vector<double> scores;
    describe(results, content, scores);
    content << seqport_error_message(error) << std::exchange(streamed, {});
    const Outcome outcome{seqport_error_status(error), content.str(), scores};
    seqport_results_free(results);
    seqport_error_free(error);
    return outcome;
  }

  Outcome translate(const seqport_search_options& own) {
    seqport_results* results;
    seqport_error* error =
        seqport_translate(translator, texts.data(), texts.size(), &own, &results);
    return outcome_of(results, error);
  }

  std::future<Outcome> start(seqport_cancellation* cancellation) {
    auto own = options;
    own.timeout_ms = timeout_ms;
    own.cancellation = cancellation;
    if (blocks) return std::async(std::launch::async, [this, own] { return translate(own); });
    auto future = promises.emplace_back().get_future();
    const seqport_callback done = [](void* context, seqport_results* results,
                                     seqport_error* error) {
      auto& trial = *static_cast<Trial*>(context);
      trial.promises.back().set_value(trial.outcome_of(results, error));  // it throws a second time
    };
    if (auto* error = seqport_submit(translator, texts.data(), texts.size(), &own, done, this))
      done(this, nullptr, error);
    return future;
  }

  const seqport_translator* translator;
  seqport_search_options options;
  std::vector<const char*> texts;
  bool blocks, is_cancelled;
  int timeout_ms;
  std::string streamed;
  Outcome alone{};
  std::deque<std::promise<Outcome>> promises;
};

void run_together(std::deque<Trial>& trials, uint64_t period, std::map<int, int>& statuses) {
  std::vector<seqport_cancellation*> cancellations;
  std::vector<std::future<Outcome>> outcomes;
  while (cancellations.size() < trials.size()) cancellations.push_back(seqport_cancellation_new());
  failure_period = period;
  // A cancellation comes before its call, or while that waits or runs.
  const auto cancel = [&](size_t i) {
    if (i < trials.size() && trials[i].is_cancelled) seqport_cancel(cancellations[i]);
  };
  for (size_t i = 0; i < trials.size(); ++i) {
    if (i % 3 == 0) cancel(i);
    outcomes.push_back(trials[i].start(cancellations[i]));
  }
  for (size_t i = 0; i < trials.size(); ++i) {
    cancel(i + 7);
    const Outcome outcome = outcomes[i].get();
    const seqport_status status = outcome.status;
    ++statuses[status];
    check(outcome == trials[i].alone || (status == SEQPORT_CANCELLED && trials[i].is_cancelled) ||
              (status == SEQPORT_TIMED_OUT && trials[i].timeout_ms) ||
              (status == SEQPORT_UNAVAILABLE && period),
          "call " + std::to_string(i) + " got\n" + outcome.content + "\nand alone\n" +
              trials[i].alone.content);
  }
  failure_period = 0;
  for (seqport_cancellation* cancellation : cancellations) seqport_cancellation_free(cancellation);
}

}  // namespace

int main(int count, char** words) {
  std::atomic<int> widest_failure = 0;
  seqport_open_options options{};
  options.size = sizeof options;
  options.device = "cpu";
  options.threads = 3;
  options.batch_size = 16;
  options.log_context = &widest_failure;
  options.log = [](void* context, const char* line) {
    auto& widest = *static_cast<std::atomic<int>*>(context);
    if (int rows; std::sscanf(line, "cpu ran out of memory with %d", &rows) == 1 && rows > widest)
      widest = rows;
  };
  seqport_translator* translator;
  expect(seqport_open(words[1], &options, &translator), SEQPORT_OK);

  std::mt19937 random(std::stoi(words[2]));
  tolerance = std::stod(words[3]);
  std::deque<Trial> trials;
  while (trials.size() < 60) {
    Trial& trial =
        trials.emplace_back(translator, random, std::vector<const char*>(words + 4, words + count));
    trial.alone = trial.translate(trial.options);
    check(trial.alone.status == SEQPORT_OK, trial.alone.content);
  }
  std::map<int, int> statuses;
  for (const uint64_t period : {211, 2003, 20011, 0}) run_together(trials, period, statuses);
  seqport_close(translator);

  for (const int status : {SEQPORT_OK, SEQPORT_CANCELLED, SEQPORT_TIMED_OUT, SEQPORT_UNAVAILABLE})
    check(statuses[status], "some call ends with status " + std::to_string(status));
  check(widest_failure > 1, "a batch of several sentences ran out of memory");
  std::cout << "each call got its own\n";
}
