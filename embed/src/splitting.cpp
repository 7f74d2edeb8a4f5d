#include "splitting.h"

#include "pattern.h"

namespace seqport {
namespace {

constexpr size_t kLongestWord = 24;  // bytes that are read behind a full stop

// Whether the full stop that ends `before` is an abbreviation's, and the sentence goes on in
// `after`.
bool carries_on(std::string_view before, std::string_view after) {
  static const Pattern title(
      R"((?<![\p{L}\p{N}'’.])(?:Mrs?|Ms|Mme|Mlle|Messrs|Drs?|Prof|Mt|Sra?|Rev|Hon|Gen|Gov|Sen|Rep)"
      R"(|Lt|Col|Capt|Sgt|Hr|Fr|vs?|cf|ca|e\.g|i\.e|z\. ?B|bzw|vgl)\.\z)");
  // These may also end a sentence: initials, other abbreviations, and German's ordinals.
  static const Pattern other(
      R"((?<![\p{L}\p{N}'’])(?:(?:\p{L}\.)+\p{L}|[\p{Lu}z]|St|Ft|Jr|Inc|Ltd|Co|Corp|Bros|Nos?|Nr)"
      R"(|Fig|Vol|Art|Jan|Feb|Aug|Sept?|Oct|Nov|Dec|approx)"
      R"(|(?:(?<!I )[Aa]m|[Ii]m|vom|zum|de[mnr]) \d{1,2})\.\z)");
  static const Pattern opening(
      R"(\A(?:I|He|She|It|We|You|They|The|This|That|These|Those|There|Then|An?|My|Our|Your|His|Her)"
      R"(|Their|But|And|So|If|In|On|At|As|For|After|Wh(?:at|en|ere|o|y)|How|However|Is|Are|Does|Did)"
      R"(|Can|Please|Der|Die|Das|Ich|Er|Es|Wir|Sie)[ ,'’])");
  static const Pattern hour(R"(\b[ap]\.m\.\z)"), day(R"(\A(?:\p{L}+day|\p{Lu}{2}|\P{Lu}))");
  size_t from = before.size() - std::min(before.size(), kLongestWord);
  while ((before[from] & 0xc0) == 0x80) ++from;
  if (hour.find(before, from)) return day.find(after).has_value();
  return title.find(before, from) || (other.find(before, from) && !opening.find(after));
}

void split_line(std::string_view line, std::vector<std::string_view>& sentences) {
  // Stops and their closing marks. Lower case may follow only a lone stop after a word. A
  // footnote's mark stands alone, and so is copied.
  static const Pattern stop(
      R"([。！？｡।॥؟۔։።፧။។]++[”’」』）"»]*+)"
      R"(|(?<![.!?…])[.!?…]++(?:["'”’»)\]*_]| »)*+(?=\s++(?:[^\p{Ll}.!?,;:]|[:;]\S)))"
      R"(|[.!?](?=(?:\[\d{1,3}\])++(?!\s*+\p{Ll}))|(?<=[.!?])(?:\[\d{1,3}\])++(?!\s*+\p{Ll}))"
      R"(|(?<=\p{Ll}{2})[.!?](?=\s++\p{Ll}|\p{Lu}\p{Ll}++ ))");
  static const Pattern content(R"(\S)");
  size_t start = 0;
  for (auto found = stop.find(line); found; found = stop.find(line, end_of(*found, line))) {
    const size_t end = end_of(*found, line);
    const auto following = content.find(line, end);
    const size_t next = following ? following->data() - line.data() : line.size();
    if (!following || carries_on(line.substr(0, end), line.substr(next))) continue;
    sentences.push_back(line.substr(start, end - start));
    start = next;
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
