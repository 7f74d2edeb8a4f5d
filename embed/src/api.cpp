// The C interface. No exception leaves this file.
#include <algorithm>
#include <cstring>

#include "rules.h"
#include "selftest.h"
#include "translator.h"

using namespace seqport;

struct seqport_translator : Translator {
  using Translator::Translator;
};

namespace {

seqport_error out_of_memory{SEQPORT_UNAVAILABLE, "out of memory"};

template <typename Action>
seqport_error* guarded(Action action) noexcept {
  const auto fail = [](seqport_status status, const char* message) {
    return new seqport_error{status, {message, std::strcspn(message, "\n")}};
  };
  try {
    try {
      action();
      return nullptr;
    } catch (const Error& error) {
      return fail(error.status, error.what());
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      return fail(SEQPORT_FAILED, error.what());
    }
  } catch (...) {
    return &out_of_memory;
  }
}

template <typename T>
T* given(T* pointer, const char* name) {
  if (!pointer) throw Error(SEQPORT_INVALID_ARGUMENT, std::string(name) + " is NULL");
  return pointer;
}

// An older caller's struct leaves the later fields as they are in `usual`.
template <typename Options>
Options overlaid(Options usual, const Options* options) {
  if (!options) return usual;
  require(options->size >= sizeof(size_t) && options->size % sizeof(int32_t) == 0,
          SEQPORT_INVALID_ARGUMENT, "set the options' size to their sizeof");
  require(options->size <= sizeof usual, SEQPORT_UNSUPPORTED,
          "the options are newer than this library");
  std::memcpy(&usual, options, options->size);
  return usual;
}

seqport_search_options defaults(const Plan& plan) {
  const auto narrow = [](int64_t count) { return int32_t(std::min<int64_t>(count, INT32_MAX)); };
  seqport_search_options options{};
  options.size = sizeof options;
  options.beams = narrow(plan.beams);
  options.max_new_tokens = narrow(plan.max_new_tokens);
  options.min_new_tokens = narrow(plan.min_new_tokens);
  options.no_repeat_ngram_size = narrow(plan.no_repeat_ngram_size);
  options.length_penalty = plan.length_penalty;
  options.repetition_penalty = plan.repetition_penalty;
  options.n_best = narrow(plan.n_best);
  return options;
}

Call call_of(const seqport_translator* translator, const seqport_search_options* options) {
  const Manifest& manifest = given(translator, "translator")->manifest;
  const auto chosen = overlaid(defaults(manifest.usual), options);
  const auto language = [](const char* code) { return code ? Language(code) : Language(); };
  Call call(manifest.usual);
  Plan& plan = call.plan;
  plan.beams = chosen.beams;
  plan.max_new_tokens = chosen.max_new_tokens;
  plan.min_new_tokens = chosen.min_new_tokens;
  plan.no_repeat_ngram_size = chosen.no_repeat_ngram_size;
  plan.length_penalty = chosen.length_penalty;
  plan.repetition_penalty = chosen.repetition_penalty;
  plan.keep_special_tokens = chosen.keep_special_tokens;
  plan.n_best = chosen.n_best ? chosen.n_best : 1;
  manifest.set_languages(plan, language(chosen.source_lang), language(chosen.target_lang));
  manifest.admit(plan);
  require(!chosen.on_token || plan.beams == 1, SEQPORT_INVALID_ARGUMENT,
          "beams know their best only at the end; stream with beams = 1");
  require(chosen.timeout_ms >= 0, SEQPORT_INVALID_ARGUMENT, "timeout_ms must be at least 0");
  if (chosen.timeout_ms)
    call.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(chosen.timeout_ms);
  call.raw = chosen.raw;
  call.truncate = chosen.truncate;
  call.keep_going = chosen.keep_going;
  if (chosen.cancellation) call.cancellation = chosen.cancellation->is_cancelled;
  if (chosen.on_token) {
    call.on_token = [on_token = chosen.on_token, context = chosen.token_context](
                        size_t input, int64_t id, const std::string& text) {
      if (on_token(context, input, id, text.c_str()))
        throw Stopped(SEQPORT_CANCELLED, "on_token ended the call");
    };
  }
  for (size_t i = 0; i < chosen.protect_count; ++i)
    call.patterns.emplace_back(given(given(chosen.protect, "protect")[i], "a pattern"),
                               /*is_callers=*/true);
  require(call.patterns.empty() || !(chosen.raw || chosen.no_protect), SEQPORT_INVALID_ARGUMENT,
          "protect cannot be used with raw or no_protect");
  call.splits = manifest.translates() && !chosen.raw;
  call.checks = call.splits && !chosen.no_checks;
  call.protects = (call.splits && !chosen.no_protect) || !call.patterns.empty();
  return call;
}

// Each of these gives a function that copies one of the caller's inputs.
auto text_reader(const char* const* texts) {
  return [=](size_t i) {
    const char* text = given(given(texts, "texts")[i], "the text");
    return std::string(text, strnlen(text, limit("textBytes") + 1));  // enough to refuse it
  };
}

auto id_reader(const int64_t* const* ids, const size_t* lengths) {
  return [=](size_t i) {
    const size_t length = given(lengths, "lengths")[i];
    require(length <= 1 << 20, SEQPORT_INVALID_ARGUMENT, "more than 1,048,576 ids");
    const int64_t* first = length ? given(given(ids, "ids")[i], "the list of ids") : nullptr;
    return Ids(first, first + length);
  };
}

template <typename Read>
std::vector<Input> inputs_of(const Call& call, size_t count, Read read) {
  std::vector<Input> inputs;
  for (size_t i = 0; i < count; ++i) {
    try {
      inputs.emplace_back(read(i));
    } catch (const Error& error) {
      inputs.emplace_back(error);
      if (!call.keep_going) break;
    }
  }
  return inputs;
}

template <typename Read>
seqport_error* translate(const seqport_translator* translator, size_t count, Read read,
                         const seqport_search_options* options, seqport_results** results) {
  return guarded([&] {
    *given(results, "results") = nullptr;
    const Call call = call_of(translator, options);
    *results = new seqport_results(translator->translate(call, inputs_of(call, count, read)));
  });
}

template <typename Read>
seqport_error* submit(const seqport_translator* translator, size_t count, Read read,
                      const seqport_search_options* options, seqport_callback callback,
                      void* context) {
  const auto report = [=](seqport_results found, std::exception_ptr failure) {
    seqport_results* results = nullptr;
    seqport_error* error = guarded([&] {
      if (failure) std::rethrow_exception(failure);
      results = new seqport_results(std::move(found));
    });
    callback(context, results, error);
  };
  return guarded([&] {
    given(callback, "callback");
    const Call call = call_of(translator, options);
    translator->submit(call, inputs_of(call, count, read), report);
  });
}

const Result* at(const seqport_results* results, size_t index) {
  return index < seqport_results_count(results) ? &results->each[index] : nullptr;
}

}  // namespace

const char* seqport_version() { return SEQPORT_VERSION; }

seqport_status seqport_error_status(const seqport_error* error) {
  return error ? error->status : SEQPORT_OK;
}

const char* seqport_error_message(const seqport_error* error) {
  return error ? error->message.c_str() : "";
}

void seqport_error_free(seqport_error* error) {
  if (error != &out_of_memory) delete error;
}

seqport_error* seqport_open(const char* bundle, const seqport_open_options* options,
                            seqport_translator** translator) {
  return guarded([&] {
    *given(translator, "translator") = nullptr;
    *translator = new seqport_translator(given(bundle, "bundle"), overlaid({}, options));
  });
}

void seqport_close(seqport_translator* translator) { delete translator; }

const char* seqport_device(const seqport_translator* translator) {
  return translator ? translator->device.c_str() : nullptr;
}

int seqport_takes_text(const seqport_translator* translator) {
  return translator && translator->codec.takes_text();
}

seqport_error* seqport_self_test(const seqport_translator* translator) {
  return guarded([&] { self_test(*given(translator, "translator")); });
}

seqport_cancellation* seqport_cancellation_new() {
  seqport_cancellation* made = nullptr;
  guarded([&] { made = new seqport_cancellation; });
  return made;
}

void seqport_cancel(seqport_cancellation* cancellation) {
  if (cancellation) *cancellation->is_cancelled = true;
}

void seqport_cancellation_free(seqport_cancellation* cancellation) { delete cancellation; }

seqport_error* seqport_default_search(const seqport_translator* translator,
                                      seqport_search_options* options) {
  return guarded([&] {
    auto usual = defaults(given(translator, "translator")->manifest.usual);
    usual.size = overlaid(usual, given(options, "options")).size;
    std::memcpy(options, &usual, usual.size);
  });
}

seqport_error* seqport_translate(const seqport_translator* translator, const char* const* texts,
                                 size_t count, const seqport_search_options* options,
                                 seqport_results** results) {
  return translate(translator, count, text_reader(texts), options, results);
}

seqport_error* seqport_translate_ids(const seqport_translator* translator,
                                     const int64_t* const* ids, const size_t* lengths, size_t count,
                                     const seqport_search_options* options,
                                     seqport_results** results) {
  return translate(translator, count, id_reader(ids, lengths), options, results);
}

seqport_error* seqport_submit(const seqport_translator* translator, const char* const* texts,
                              size_t count, const seqport_search_options* options,
                              seqport_callback callback, void* context) {
  return submit(translator, count, text_reader(texts), options, callback, context);
}

seqport_error* seqport_submit_ids(const seqport_translator* translator, const int64_t* const* ids,
                                  const size_t* lengths, size_t count,
                                  const seqport_search_options* options, seqport_callback callback,
                                  void* context) {
  return submit(translator, count, id_reader(ids, lengths), options, callback, context);
}

size_t seqport_results_count(const seqport_results* results) {
  return results ? results->each.size() : 0;
}

const char* seqport_results_text(const seqport_results* results, size_t index) {
  const Result* result = at(results, index);
  return result ? result->text.c_str() : nullptr;
}

const int64_t* seqport_results_ids(const seqport_results* results, size_t index, size_t* length) {
  const Result* result = at(results, index);
  if (length) *length = result ? result->ids.size() : 0;
  return result ? result->ids.data() : nullptr;
}

double seqport_results_score(const seqport_results* results, size_t index) {
  const Result* result = at(results, index);
  return result ? result->score : 0;
}

int seqport_results_truncated(const seqport_results* results, size_t index) {
  const Result* result = at(results, index);
  return result && result->truncated;
}

const char* seqport_results_warnings(const seqport_results* results, size_t index) {
  const Result* result = at(results, index);
  return result ? result->listed_warnings.c_str() : nullptr;
}

const seqport_results* seqport_results_alternatives(const seqport_results* results, size_t index) {
  const Result* result = at(results, index);
  return result ? &result->alternatives : nullptr;
}

const seqport_error* seqport_results_error(const seqport_results* results, size_t index) {
  const Result* result = at(results, index);
  return result && result->error ? &*result->error : nullptr;
}

void seqport_results_free(seqport_results* results) { delete results; }
