// What a service needs, for a build with sanitizers. It takes a bundle of the default model.
#include <future>
#include <thread>
#include <vector>

#include "checks.h"

namespace {

seqport_translator* translator;

struct Results {
  Results(std::vector<const char*> texts, const seqport_search_options& options,
          seqport_status status = SEQPORT_OK) {
    expect(seqport_translate(translator, texts.data(), texts.size(), &options, &all), status);
  }
  ~Results() { seqport_results_free(all); }
  std::string text(size_t i = 0) const { return seqport_results_text(all, i); }
  seqport_results* all;
};

void sentences() {
  auto options = usual(translator);
  const Results parts({"I like tea.", "Where is the station?"}, options),
      whole({"I like tea. Where is the station?", " - I like tea.\n\n12:30\n"}, options);
  check(whole.text(0) == parts.text(0) + parts.text(1), "both sentences are translated");
  check(whole.text(1) == " - " + parts.text(0) + "\n\n12:30\n", "the layout is kept");
  options.raw = true;
  const Results raw({"I like tea. Where is the station?", "I like \u2603."}, options);
  check(raw.text() != whole.text(), "raw gives the model the whole text");
  check(seqport_results_warnings(raw.all, 0) == std::string(), "ordinary text has no warning");
  check(std::string(seqport_results_warnings(raw.all, 1)).find("unknown_source_character") == 0,
        "a lost character is flagged");
}

void streaming() {
  struct Seen {
    std::string texts[2];
    std::vector<int64_t> ids[2];
  } seen;
  auto options = usual(translator);
  options.token_context = &seen;
  options.on_token = [](void* context, size_t input, int64_t id, const char* text) {
    auto& seen = *static_cast<Seen*>(context);
    seen.texts[input] += text;
    if (id >= 0) seen.ids[input].push_back(id);
    return 0;
  };
  const std::vector texts{"I like tea.\nGo home. It is late. ", "Where is the station?"};
  const Results streamed(texts, options), plain(texts, usual(translator));
  for (size_t i = 0, length; i < 2; ++i) {
    const int64_t* ids = seqport_results_ids(plain.all, i, &length);
    check(seen.texts[i] == plain.text(i) && streamed.text(i) == plain.text(i),
          "the tokens join to the text");
    check(seen.ids[i] == std::vector(ids, ids + length), "every token is passed on once");
  }
  options.on_token = [](void*, size_t, int64_t, const char*) { return 1; };
  Results(texts, options, SEQPORT_CANCELLED);
  options.beams = 2;
  Results(texts, options, SEQPORT_INVALID_ARGUMENT);
}

void stopping() {
  auto options = usual(translator);
  options.min_new_tokens = options.max_new_tokens = 1000;
  const std::vector<const char*> endless(20000, "Go.");
  options.timeout_ms = 30;
  Results(endless, options, SEQPORT_TIMED_OUT);
  seqport_cancellation* cancellation = seqport_cancellation_new();
  options.timeout_ms = 0, options.cancellation = cancellation;
  auto call = std::async(std::launch::async, [&] {
    Results(std::vector<const char*>(64, "Go."), options, SEQPORT_CANCELLED);
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  seqport_cancel(cancellation);
  call.get();
  seqport_cancellation_free(cancellation);
  seqport_cancel(nullptr);
}

void n_best() {
  auto options = usual(translator);
  options.beams = 4, options.n_best = 3;
  const Results results({"I like tea. Go home."}, options);
  const seqport_results* others = seqport_results_alternatives(results.all, 0);
  check(seqport_results_count(others) == 2, "two alternatives");
  check(seqport_results_score(results.all, 0) >= seqport_results_score(others, 0) &&
            seqport_results_score(others, 0) >= seqport_results_score(others, 1),
        "best first");
  check(results.text() != seqport_results_text(others, 0), "they differ");
  options.n_best = 5;
  Results({"Go."}, options, SEQPORT_INVALID_ARGUMENT);
}

void errors_by_input() {
  auto options = usual(translator);
  const Results alone({"I like tea."}, options);
  options.keep_going = true;
  const Results results({"caf\xe9", "I like tea.", nullptr}, options);
  for (size_t i : {0, 2})
    check(seqport_error_status(seqport_results_error(results.all, i)) == SEQPORT_INVALID_ARGUMENT,
          "a bad input fails");
  check(!seqport_results_error(results.all, 1) && results.text(1) == alone.text(),
        "its neighbour does not");
}

}  // namespace

int main(int, char** words) {
  std::string logged;
  const auto log = [](void* context, const char* line) {
    *static_cast<std::string*>(context) += line;
  };
  const seqport_open_options options{sizeof options, "cpu", 2, 0, 0, 0, log, &logged, 0};
  expect(seqport_open(words[1], &options, &translator), SEQPORT_OK);
  check(logged.find("device: cpu") == 0, "the log names the device");
  sentences();
  streaming();
  stopping();
  n_best();
  errors_by_input();
  seqport_close(translator);
  std::cout << seqport_version() << '\n';
}
