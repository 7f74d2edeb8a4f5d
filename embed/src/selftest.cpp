#include "selftest.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "text.h"
#include "translator.h"

namespace seqport {
namespace {

using nlohmann::json;

constexpr int kSelfTestVersion = 1;
constexpr const char* kFile = "selftest.json";

json read_cases(const Manifest& manifest) {
  return blaming(manifest.path(kFile), SEQPORT_BAD_BUNDLE, [&] {
    return parse_record(manifest.read(kFile), manifest.path(kFile), kSelfTestVersion).at("cases");
  });
}

// Returns what differs from the case, or null.
const char* fault_of(const Translator& translator, const json& test, bool checks_text) {
  const Manifest& manifest = translator.manifest;
  Plan plan = manifest.usual;
  plan.n_best = 1;
  plan.beams = integer_at(test, "beams");
  plan.max_new_tokens = integer_at(test, "max_new_tokens");
  manifest.set_languages(plan, optional_text_at(test, "source_lang"),
                         optional_text_at(test, "target_lang"));
  const Ids source = ids_at(test, "source_ids");
  manifest.admit(plan);
  Call call(plan);
  call.grows_early = true;
  call.keep_going = true;
  const Result result = translator.translate(call, {source}).each[0];
  if (result.error) throw Error(result.error->status, result.error->message);
  if (result.ids != ids_at(test, "token_ids")) return "tokens";
  const double error = std::abs(result.score - test.at("score").get<double>());
  if (!(error <= test.at("score_tolerance").get<double>())) return "scores";
  if (const std::string whole = test.at("text"); checks_text && translator.codec.takes_text()) {
    const auto [tag, text] = translator.codec.split_tag(whole);
    if (translator.codec.encode_as_given(tag, text, plan) != source) return "source ids";
    if (result.text != without_nul(test.at("translation").get<std::string>())) return "text";
  }
  return nullptr;
}

// As `fault_of`, but a case that cannot be run is blamed on its file, and not on the caller.
const char* checked(const Translator& translator, const json& test, bool checks_text) {
  const std::string file = translator.manifest.path(kFile);
  try {
    return blaming(file, SEQPORT_BAD_BUNDLE,
                   [&] { return fault_of(translator, test, checks_text); });
  } catch (const Error& error) {
    if (error.status != SEQPORT_INVALID_ARGUMENT) throw;
    throw Error(SEQPORT_BAD_BUNDLE, file + ": " + error.what());
  }
}

Error failure(const Translator& translator, size_t index, const char* fault) {
  return {SEQPORT_CHECK_FAILED, "self-test case " + std::to_string(index + 1) + " fails on " +
                                    translator.device + ": other " + fault};
}

}  // namespace

void self_test(const Translator& translator) {
  require(translator.fallback.empty(), SEQPORT_CHECK_FAILED, translator.fallback);
  const json cases = read_cases(translator.manifest);
  require(!cases.empty(), SEQPORT_BAD_BUNDLE,
          translator.manifest.path(kFile) + " has no cases; export again");
  for (size_t i = 0; i < cases.size(); ++i) {
    if (const char* fault = checked(translator, cases[i], /*checks_text=*/true))
      throw failure(translator, i, fault);
  }
}

void self_test_at_open(const Translator& translator) {
  if (!translator.manifest.files.count(kFile)) return;
  const json cases = read_cases(translator.manifest);
  if (cases.empty())
    translator.log("this bundle has no self-test cases, so it is untested here; export it again");
  const auto run = [&](size_t i) { return checked(translator, cases[i], /*checks_text=*/false); };
  std::map<json, std::vector<size_t>> by_beams;
  for (size_t i = 0; i < cases.size(); ++i)
    by_beams[cases[i].is_object() ? cases[i].value("beams", json()) : json()].push_back(i);
  for (const auto& [beams, alike] : by_beams) {
    // Rounding may overturn a near-tie in one case, but not in two.
    const char* fault = run(alike[0]);
    if (fault && (alike.size() == 1 || std::any_of(alike.begin() + 1, alike.end(), run)))
      throw failure(translator, alike[0], fault);
  }
}

}  // namespace seqport
