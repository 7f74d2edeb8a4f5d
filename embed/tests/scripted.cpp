// scripted BUNDLE: the text layer with a model of the test's choosing. Each line of standard input
// is {text, outputs, protect}, where `outputs` pairs each source's ids with those to write for it.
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
  call.protects = protect != false;
  for (const json& source : call.protects ? protect : json::array())
    call.patterns.emplace_back(source, true);
  const auto outputs = request.at("outputs").get<std::map<Ids, Ids>>();
  std::multiset<Ids> read;
  const Model model = [&](const std::vector<Ids>& sources, const Call&) {
    std::vector<Result> results;
    for (const Ids& source : sources) {
      read.insert(source);
      const Ids written = outputs.count(source) ? outputs.at(source) : call.plan.end;
      results.push_back(codec.result_of(source, {written, -1}, call.plan, true));
    }
    return results;
  };
  std::list<Document> documents;
  documents.emplace_back(codec, call).read(request.at("text").get<std::string>());
  Document::translate(documents, model, call);
  const Result result = documents.front().result();
  return {{"read", read}, {"text", result.text}, {"warnings", result.listed_warnings}};
}

}  // namespace

int main(int, char** words) {
  const Manifest manifest(words[1], false);
  const Codec codec(manifest);
  for (std::string line; std::getline(std::cin, line);)
    std::cout << translate(codec, json::parse(line)) << '\n';
}
