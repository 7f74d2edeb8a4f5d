// submitting BUNDLE: calls that report by callback, for a build with sanitizers.
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <filesystem>
#include <future>
#include <vector>

#include "checks.h"

namespace {

const std::vector<const char*> kLarge(500, "Go.");

struct Submitted {
  Submitted(const seqport_translator* translator, std::vector<const char*> texts,
            const seqport_search_options* options, seqport_status accepted = SEQPORT_OK) {
    const seqport_callback done = [](void* context, seqport_results* results,
                                     seqport_error* error) {
      const std::string text =
          error ? seqport_error_message(error) : seqport_results_text(results, 0);
      seqport_results_free(results);
      seqport_error_free(error);
      const std::unique_ptr<std::promise<std::string>> promise(
          static_cast<std::promise<std::string>*>(context));
      promise->set_value(text);
    };
    auto* promise = new std::promise<std::string>;
    answer = promise->get_future();
    expect(seqport_submit(translator, texts.data(), texts.size(), options, done, promise),
           accepted);
    if (accepted != SEQPORT_OK) delete promise;
  }
  bool is_done() const {
    return answer.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  std::future<std::string> answer;
};

seqport_translator* opened(const char* bundle, size_t max_queue, int threads = 2) {
  seqport_open_options options{};
  options.size = sizeof options;
  options.device = "cpu";
  options.threads = threads;
  options.batch_size = 4;
  options.max_queue = max_queue;
  seqport_translator* translator;
  expect(seqport_open(bundle, &options, &translator), SEQPORT_OK);
  return translator;
}

std::string translated(const seqport_translator* translator, const char* text) {
  seqport_results* results;
  expect(seqport_translate(translator, &text, 1, nullptr, &results), SEQPORT_OK);
  const std::string translation = seqport_results_text(results, 0);
  seqport_results_free(results);
  return translation;
}

seqport_search_options endless(const seqport_translator* translator) {
  auto options = usual(translator);
  options.raw = true;
  options.min_new_tokens = options.max_new_tokens = 1000;
  return options;
}

size_t thread_count() {
  const std::filesystem::directory_iterator threads("/proc/self/task");
  return std::distance(begin(threads), end(threads));
}

void many_calls_need_no_more_threads(const char* bundle) {
  seqport_translator* translator = opened(bundle, 0);
  const std::string expected = translated(translator, "I like tea.");
  const size_t before = thread_count();
  std::deque<Submitted> calls;
  while (calls.size() < 96) calls.emplace_back(translator, std::vector{"I like tea."}, nullptr);
  for (Submitted& call : calls) {
    check(thread_count() <= before + 2, "only the kernels' helpers are added");
    check(call.answer.get() == expected, "a submitted call gives what a blocking one does");
  }
  seqport_close(translator);
}

void short_calls_pass_long_ones_until_the_queue_is_full(const char* bundle) {
  seqport_translator* translator = opened(bundle, 3);
  const std::string expected = translated(translator, "I like tea.");
  auto options = endless(translator);
  Submitted large(translator, kLarge, &options);
  seqport_cancellation* cancellation = seqport_cancellation_new();
  options.cancellation = cancellation;
  Submitted cancelled(translator, kLarge, &options);
  for (int i = 0; i < 5; ++i) {
    check(Submitted(translator, {"I like tea."}, nullptr).answer.get() == expected &&
              !large.is_done() && !cancelled.is_done(),
          "a short call ends first");
  }
  options.cancellation = nullptr;
  Submitted last(translator, kLarge, &options);
  Submitted(translator, {"Go."}, nullptr, SEQPORT_QUEUE_FULL);
  check(translated(translator, "I like tea.") == expected, "a blocking call is never refused");

  seqport_cancel(cancellation);
  seqport_cancellation_free(cancellation);
  check(cancelled.answer.get() == "the call was cancelled", "a cancellation may be freed early");
  options.timeout_ms = 20;
  check(
      Submitted(translator, kLarge, &options).answer.get().find("timeout_ms") != std::string::npos,
      "a call's end makes room, and a waiting call times out");
  seqport_close(translator);
  check(large.is_done() && last.answer.get() == "the translator was closed",
        "closing cancels the calls, and waits for their callbacks");
}

void a_flood_of_one_step_batches_leaves_turns_for_a_longer_one(const char* bundle) {
  seqport_translator* translator = opened(bundle, 0, /*threads=*/1);
  auto options = usual(translator);
  options.raw = true;
  options.max_new_tokens = 1;
  Submitted flood(translator, std::vector<const char*>(4000, "Go."), &options);
  options.beams = 2;  // so that it has a batch of its own
  options.min_new_tokens = options.max_new_tokens = 150;
  Submitted(translator, {"Go."}, &options).answer.wait();
  check(!flood.is_done(), "a running batch gets turns between new ones");
  seqport_close(translator);
}

void arguments_are_copied_and_checked(const char* bundle) {
  seqport_translator* translator = opened(bundle, 0);
  std::string text = "Where is the station?";
  const std::string expected = translated(translator, text.c_str());
  Submitted call(translator, {text.c_str()}, nullptr);
  text.assign(text.size(), 'x');
  check(call.answer.get() == expected, "the text was copied");
  check(
      Submitted(translator, {"Go.", nullptr}, nullptr).answer.get() == "input 2: the text is NULL",
      "a bad input reaches the callback");
  refused(seqport_submit(translator, nullptr, 0, nullptr, nullptr, nullptr), "callback is NULL");

  std::promise<size_t> length;
  const int64_t source[] = {5, 6, 7}, *ids = source;
  const size_t size = 3;
  auto options = usual(translator);
  options.min_new_tokens = options.max_new_tokens = 6;
  const seqport_callback done = [](void* context, seqport_results* results, seqport_error*) {
    size_t count;
    seqport_results_ids(results, 0, &count);
    seqport_results_free(results);
    static_cast<std::promise<size_t>*>(context)->set_value(count);
  };
  expect(seqport_submit_ids(translator, &ids, &size, 1, &options, done, &length), SEQPORT_OK);
  check(length.get_future().get() == 6, "ids can be submitted too");
  seqport_close(translator);
}

[[maybe_unused]] void a_forked_child_translates(const char* bundle) {
  seqport_translator* translator = opened(bundle, 0);
  const std::string expected = translated(translator, "Go.");
  const pid_t child = fork();
  if (!child) _exit(Submitted(translator, {"Go."}, nullptr).answer.get() != expected);
  int status;
  check(waitpid(child, &status, 0) == child && status == 0, "a child starts its own threads");
  seqport_close(translator);
}

}  // namespace

int main(int, char** words) {
  many_calls_need_no_more_threads(words[1]);
  short_calls_pass_long_ones_until_the_queue_is_full(words[1]);
  a_flood_of_one_step_batches_leaves_turns_for_a_longer_one(words[1]);
  arguments_are_copied_and_checked(words[1]);
#ifndef __SANITIZE_THREAD__  // which allows no new threads after a fork
  a_forked_child_translates(words[1]);
#endif
  std::cout << "every callback came\n";
}
