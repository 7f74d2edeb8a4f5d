// The C interface. No exception leaves this file.
#include <algorithm>
#include <cstring>

#include "text.h"
#include "translator.h"

using namespace seqport;

struct seqport_error {
  seqport_status status;
  std::string message;
};
struct seqport_translator : Translator {
  using Translator::Translator;
};
struct seqport_results {
  std::vector<Result> each;
};

namespace {

seqport_error out_of_memory{SEQPORT_FAILED, "out of memory"};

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
  return {sizeof(seqport_search_options),
          narrow(plan.beams),
          narrow(plan.max_new_tokens),
          narrow(plan.min_new_tokens),
          narrow(plan.no_repeat_ngram_size),
          plan.length_penalty,
          plan.repetition_penalty,
          nullptr,
          nullptr,
          0,
          0};
}

// `source(index, plan)` gives one input's ids.
template <typename Source>
seqport_error* translate(const seqport_translator* translator, size_t count,
                         const seqport_search_options* options, seqport_results** results,
                         Source source) {
  return guarded([&] {
    *given(results, "results") = nullptr;
    const Manifest& manifest = given(translator, "translator")->manifest;
    const auto chosen = overlaid(defaults(manifest.usual), options);
    const auto language = [](const char* code) { return code ? Language(code) : Language(); };
    Plan plan = manifest.usual;
    plan.beams = chosen.beams;
    plan.max_new_tokens = chosen.max_new_tokens;
    plan.min_new_tokens = chosen.min_new_tokens;
    plan.no_repeat_ngram_size = chosen.no_repeat_ngram_size;
    plan.length_penalty = chosen.length_penalty;
    plan.repetition_penalty = chosen.repetition_penalty;
    plan.keep_special_tokens = chosen.keep_special_tokens;
    manifest.set_languages(plan, language(chosen.source_lang), language(chosen.target_lang));
    std::vector<Ids> sources;
    for (size_t i = 0; i < count; ++i)
      sources.push_back(for_input(i, [&] { return source(i, plan); }));
    auto each = translator->translate(std::move(sources), plan, chosen.truncate);
    for (Result& result : each)  // a NUL would end the text for the caller
      result.text = seqport::replaced(result.text, {"\0", 1}, "\ufffd");
    *results = new seqport_results{std::move(each)};
  });
}

const Result* at(const seqport_results* results, size_t index) {
  return index < seqport_results_count(results) ? &results->each[index] : nullptr;
}

}  // namespace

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
  return translator && translator->takes_text();
}

seqport_error* seqport_self_test(const seqport_translator* translator) {
  return guarded([&] { given(translator, "translator")->self_test(); });
}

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
  return translate(translator, count, options, results, [&](size_t i, const Plan& plan) {
    return translator->encode(given(given(texts, "texts")[i], "the text"), plan);
  });
}

seqport_error* seqport_translate_ids(const seqport_translator* translator,
                                     const int64_t* const* ids, const size_t* lengths, size_t count,
                                     const seqport_search_options* options,
                                     seqport_results** results) {
  return translate(translator, count, options, results, [&](size_t i, const Plan&) {
    const size_t length = given(lengths, "lengths")[i];
    require(length <= 1 << 20, SEQPORT_INVALID_ARGUMENT, "more than 1,048,576 ids");
    const int64_t* first = length ? given(given(ids, "ids")[i], "the list of ids") : nullptr;
    return Ids(first, first + length);
  });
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

void seqport_results_free(seqport_results* results) { delete results; }
