#include "splitting.h"

#include "pattern.h"

namespace seqport {
namespace {

constexpr size_t kLongestWord = 24;  // bytes that are read behind a full stop

bool ends_with_abbreviation(std::string_view before) {
  static const Pattern abbreviation(
      R"((?<![\p{L}\p{N}'’])(?:\p{Lu}|(?:\p{L}\.)+\p{L}|Mrs?|Ms|Mme|Mlle|Messrs|Drs?|Prof|St|Mt|Ft|Jr|Sra?|Rev|Hon)"
      R"(|Gen|Gov|Sen|Rep|Lt|Col|Capt|Sgt|Inc|Ltd|Co|Corp|Bros|Nos?|Nr|Fig|Vol|Art|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)"
      R"(|vs?|cf|ca|approx|bzw|vgl|Hr|Fr)\.\z)");
  size_t from = before.size() - std::min(before.size(), kLongestWord);
  while ((before[from] & 0xc0) == 0x80) ++from;
  return abbreviation.find(before, from).has_value();
}

void split_line(std::string_view line, std::vector<std::string_view>& sentences) {
  // A stop and its closing marks. Before a space, what follows must not carry on in lower case.
  static const Pattern stop(
      R"([。！？]++[”’」』）"]*+|(?<![.!?…])[.!?…]++(?:["'”’»)\]]| »)*+(?=\s++[^\p{Ll}.!?,;:]))"
      R"(|(?<=\p{Ll}{2})[.!?](?=\p{Lu}\p{Ll}++ ))");
  static const Pattern content(R"(\S)");
  size_t start = 0;
  for (size_t at = 0; const auto found = stop.find(line, at);) {
    at = end_of(*found, line);
    const auto following = content.find(line, at);
    if (!following || ends_with_abbreviation(line.substr(0, at))) continue;
    sentences.push_back(line.substr(start, at - start));
    start = following->data() - line.data();
  }
  sentences.push_back(line.substr(start));
}

}  // namespace

std::vector<std::string_view> split_sentences(std::string_view text) {
  // A tab divides columns.
  static const Pattern lines(
      R"((?:(?:[-*+•‣◦·–>]|#{1,6}|\d{1,3}[.)]|\(?[a-z]\)|\[[ x]\]) +){0,4}\K\S(?:[^\t\v]*\S)?)");
  std::vector<std::string_view> sentences;
  for (auto line = lines.find(text); line; line = lines.find(text, end_of(*line, text)))
    split_line(*line, sentences);
  return sentences;
}

}  // namespace seqport
