#include <cmath>
#include <nlohmann/json.hpp>

#include "text.h"
#include "translator.h"

namespace seqport {

constexpr int kSelfTestVersion = 1;

void self_test(const Translator& translator) {
  const Manifest& manifest = translator.manifest;
  const auto file = manifest.path("selftest.json");
  const auto record = blaming(file, SEQPORT_BAD_BUNDLE, [&] {
    return parse_record(manifest.read("selftest.json"), file, kSelfTestVersion);
  });
  require(!record.at("cases").empty(), SEQPORT_BAD_BUNDLE, file + " has no cases; export again");
  int number = 0;
  for (const auto& test : record.at("cases")) {
    const auto expect = [&, name = "self-test case " + std::to_string(++number)](bool holds,
                                                                                 const char* what) {
      require(holds, SEQPORT_CHECK_FAILED,
              name + " fails on " + translator.device + ": other " + what);
    };
    Plan plan = manifest.usual;
    plan.n_best = 1;
    plan.beams = test.at("beams");
    plan.max_new_tokens = test.at("max_new_tokens");
    manifest.set_languages(plan, language_at(test, "source_lang"),
                           language_at(test, "target_lang"));
    Ids source = test.at("source_ids").get<Ids>();
    manifest.admit(plan);
    translator.fit(source, plan, false);
    const Result result = translator.translate({source}, Call(plan))[0];
    if (result.error) throw Error(result.error->status, result.error->message);
    if (const std::string whole = test.at("text"); translator.takes_text()) {
      const auto [tag, text] = translator.split_tag(whole);
      expect(translator.encode(tag, text, plan) == source, "source ids");
      expect(result.text == without_nul(test.at("translation").get<std::string>()), "text");
    }
    expect(result.ids == test.at("token_ids").get<Ids>(), "tokens");
    expect(std::abs(result.score - test.at("score").get<double>()) <=
               test.at("score_tolerance").get<double>(),
           "scores");
  }
}

}  // namespace seqport
