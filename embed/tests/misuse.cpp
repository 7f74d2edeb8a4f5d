// Bad arguments and shared use, for a build with sanitizers. It takes a copy of the default
// model's bundle, which it destroys, and then an int8 bundle.
#include <seqport.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <string>
#include <vector>

#include "checks.h"

namespace {

void null_arguments(const char* bundle, const seqport_translator* translator) {
  seqport_translator* other;
  seqport_results* results;
  const char* texts[] = {"Hello", nullptr};
  const int64_t* lists[] = {nullptr};
  size_t length = 1;
  refused(seqport_open(nullptr, nullptr, &other), "bundle is NULL");
  refused(seqport_open(bundle, nullptr, nullptr), "translator is NULL");
  refused(seqport_self_test(nullptr), "NULL");
  refused(seqport_default_search(translator, nullptr), "NULL");
  refused(seqport_translate(nullptr, texts, 1, nullptr, &results), "NULL");
  refused(seqport_translate(translator, nullptr, 1, nullptr, &results), "NULL");
  refused(seqport_translate(translator, texts, 2, nullptr, &results), "input 2");
  refused(seqport_translate(translator, texts, 1, nullptr, nullptr), "NULL");
  refused(seqport_translate_ids(translator, nullptr, &length, 1, nullptr, &results), "NULL");
  refused(seqport_translate_ids(translator, lists, &length, 1, nullptr, &results), "NULL");
  refused(seqport_translate_ids(translator, lists, nullptr, 1, nullptr, &results), "NULL");
  check(!other && !results, "a failure leaves NULL behind");
  expect(seqport_translate(translator, nullptr, 0, nullptr, &results), SEQPORT_OK);
  check(!seqport_results_text(results, 0) && !seqport_results_ids(nullptr, 0, &length) && !length,
        "no such result");
  seqport_results_free(results);
  seqport_results_free(nullptr);
  seqport_close(nullptr);
}

void bad_input(const seqport_translator* translator) {
  seqport_results* results;
  const auto translate = [&](const std::string& text,
                             const seqport_search_options* options = nullptr) {
    const char* one = text.c_str();
    return seqport_translate(translator, &one, 1, options, &results);
  };
  for (const char* text : {"caf\xe9", "\xc0\xaf", "\xed\xa0\x80", "\xf0\x9f\x99"})
    refused(translate(text), "UTF-8");
  for (const int64_t id : {int64_t(-1), int64_t(3000), INT64_MAX}) {
    const int64_t* list = &id;
    const size_t length = 1;
    refused(seqport_translate_ids(translator, &list, &length, 1, nullptr, &results),
            "from 0 to 2999");
  }
  std::string words;
  while (words.size() < 9000) words += "word ";
  auto raw = usual(translator);
  raw.raw = 1;
  refused(translate(words, &raw), "limit of 1024");
  refused(translate(std::string((1 << 20) + 1, 'a')), "bytes");

  const auto with = [&](auto field, auto value, const char* cause) {
    auto options = usual(translator);
    options.*field = value;
    refused(translate("Hello", &options), cause);
  };
  with(&seqport_search_options::size, 0, "size");
  with(&seqport_search_options::protect_count, 1, "protect is NULL");
  with(&seqport_search_options::beams, 65, "beams");
  with(&seqport_search_options::max_new_tokens, INT32_MAX, "max_new_tokens");
  with(&seqport_search_options::length_penalty, NAN, "length_penalty");
  with(&seqport_search_options::target_lang, "de", "fixed");

  auto options = usual(translator);
  options.truncate = true;
  options.max_new_tokens = 3;
  expect(translate(words, &options), SEQPORT_OK);
  check(seqport_results_truncated(results, 0), "a cut source is flagged");
  seqport_results_free(results);
  options.size = offsetof(seqport_search_options, truncate);  // as an older caller's would be
  expect(translate(words, &options), SEQPORT_OK);
  check(std::string(seqport_results_warnings(results, 0)).find("divided") != std::string::npos,
        "without truncate, it is divided");
  seqport_results_free(results);
}

void shared_by_threads(const seqport_translator* translator) {
  const auto translate = [=](int beams) {
    const char* texts[] = {"Where is the station?", "", "I like tea.",
                           "It rained all day, so we stayed at home.", "Go."};
    auto options = usual(translator);
    options.beams = beams;
    options.no_repeat_ngram_size = 2;
    options.repetition_penalty = 1.1;
    seqport_results* results;
    expect(seqport_translate(translator, texts, 5, &options, &results), SEQPORT_OK);
    std::string all;
    for (size_t i = 0; i < 5; ++i)
      all += seqport_results_text(results, i) + std::to_string(seqport_results_score(results, i));
    seqport_results_free(results);
    return all;
  };
  std::vector<std::future<std::string>> threads;
  for (int beams = 1; beams <= 8; ++beams)
    threads.push_back(std::async(std::launch::async, translate, beams));
  std::vector<std::string> together;
  for (auto& thread : threads) together.push_back(thread.get());
  for (int beams = 1; beams <= 8; ++beams)
    check(together[beams - 1] == translate(beams), "threads get what one gets");
}

void files_destroyed(const char* bundle, const seqport_translator* translator) {
  for (const bool truncated : {false, true}) {
    for (const auto& file : std::filesystem::directory_iterator(bundle)) {
      const std::string zeros(truncated ? 0 : file.file_size(), 0);
      std::ofstream(file.path(), std::ios::binary) << zeros;
    }
    expect(seqport_self_test(translator), SEQPORT_OK);
  }
}

}  // namespace

int main(int, char** words) {
  const seqport_open_options options{sizeof options, "cpu", 2, 0, 0, 0, nullptr, nullptr, 0};
  seqport_translator* translator;
  expect(seqport_open(words[1], &options, &translator), SEQPORT_OK);
  null_arguments(words[1], translator);
  bad_input(translator);
  files_destroyed(words[1], translator);
  seqport_close(translator);
  // Batches depend on timing, and only on the kernels does a score not depend on its batch.
  expect(seqport_open(words[2], &options, &translator), SEQPORT_OK);
  shared_by_threads(translator);
  seqport_close(translator);
  std::cout << "survived\n";
}
