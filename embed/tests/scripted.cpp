// scripted BUNDLE: the text layer with a model of the test's choosing. Each line of standard input
// is {text, outputs, protect}, where `outputs` pairs each number of beams and source with the ids
// to write for it, and their score.
#include <iostream>

#include "document.h"

using namespace seqport;
using nlohmann::json;

namespace {

json translate(const Codec& codec, const json& request) {
  Call call(codec.manifest.usual);
  codec.manifest.set_languages(call.plan, {}, {});
  const json protect = request.value("protect", json::array());
  call.raw = false;
  call.splits = true;
  call.checks = true;
  call.protects = protect != false;
  for (const json& source : call.protects ? protect : json::array())
    call.patterns.emplace_back(source, true);
  using Search = std::pair<int64_t, Ids>;
  const auto outputs = request.at("outputs").get<std::map<Search, std::pair<Ids, double>>>();
  std::multiset<Search> read;
  Document document(codec, call);
  document.read(request.at("text").get<std::string>());
  std::vector<Document::Query> queries;
  const auto ask = [&](const auto& more) {
    queries.insert(queries.end(), more.begin(), more.end());
  };
  while (!document.is_prepared()) ask(document.prepare());
  for (size_t i = 0; i < queries.size(); ++i) {
    const Search search = *read.emplace(queries[i].beams, queries[i].part->source);
    const auto [ids, score] =
        outputs.count(search) ? outputs.at(search) : std::pair(call.plan.end, 0.0);
    ask(document.accept(queries[i], codec.result_of(search.second, {ids, score}, call.plan, true)));
  }
  const Result result = document.result();
  return {{"read", read}, {"text", result.text}, {"warnings", result.listed_warnings}};
}

}  // namespace

int main(int, char** words) {
  const Manifest manifest(words[1], false);
  const Codec codec(manifest);
  for (std::string line; std::getline(std::cin, line);)
    std::cout << translate(codec, json::parse(line)) << '\n';
}
