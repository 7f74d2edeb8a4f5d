// seqport-translate: a filter from standard input to standard output, a line for a line.
// A pipe is answered as its lines arrive, and lines that arrive together share batches.
#include <fcntl.h>
#include <seqport.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <iterator>
#include <sstream>

#include "failing.h"
#include "input.h"

#define CXXOPTS_NO_REGEX
#include <cxxopts.hpp>

namespace {

// The library counts inputs within a call, and `first_line` is the first one's number.
void succeed(seqport_error* error, size_t first_line = 1) {
  if (!error) return;
  std::string message = seqport_error_message(error);
  if (message.rfind("input ", 0) == 0) {
    const size_t line = first_line + std::stoul(message.substr(6)) - 1;
    message.replace(0, message.find(':'), "line " + std::to_string(line));
  }
  fail(message, seqport_error_status(error) == SEQPORT_CHECK_FAILED ? 1 : 2);
}

cxxopts::ParseResult parse_flags(int count, char** words) {
  using cxxopts::value;
  cxxopts::Options flags("seqport-translate", "Translate standard input, a line for a line.");
  flags.add_options(
      "",
      {{"bundle", "", value<std::string>()},
       {"beams", "1 is greedy", value<int>(), "N"},
       {"max-new-tokens", "The most tokens in an output", value<int>(), "N"},
       {"source-lang", "For a multilingual bundle", value<std::string>(), "L"},
       {"target-lang", "Likewise", value<std::string>(), "L"},
       {"device", "auto, cpu, cuda or cuda:N", value<std::string>()->default_value("auto"), "D"},
       {"threads", "By default, the cores available", value<int>(), "N"},
       {"raw", "Give the model each line as it is"},
       {"protect", "Also copy what this matches; repeatable", value<std::string>(), "REGEX"},
       {"no-protect", "Let the model see placeholders and addresses"},
       {"no-checks", "Neither flag nor retry a doubtful sentence"},
       {"keep-special-tokens", "Show added special tokens"},
       {"ids", "Read and write ids in place of text"},
       {"check", "Verify the bundle and run its self-test"},
       {"version", "Show the version"},
       {"h,help", "Show this"}});
  flags.positional_help("BUNDLE").parse_positional("bundle");
  try {
    auto given = flags.parse(count, words);
    if (given.count("help") || given.count("version")) {
      std::cout << (given.count("help") ? flags.help() : seqport_version()) << std::endl;
      std::exit(0);
    }
    if (!given.unmatched().empty()) fail("unexpected " + given.unmatched()[0] + "; see --help");
    if (!given.count("bundle")) fail("give a bundle's folder; see --help");
    return given;
  } catch (const cxxopts::exceptions::exception& error) {
    fail(error.what() + std::string("; see --help"));
  }
}

seqport_error* translate_ids(seqport_translator* translator, const std::vector<std::string>& lines,
                             const seqport_search_options& search, seqport_results** results) {
  std::vector<std::vector<int64_t>> sources;
  std::vector<const int64_t*> starts;
  std::vector<size_t> lengths;
  for (const auto& line : lines) {
    std::istringstream words(line + ' ');
    auto& ids = sources.emplace_back(std::istream_iterator<int64_t>(words),
                                     std::istream_iterator<int64_t>());
    if (!words.eof())  // after the added space, only a clean end reaches it
      fail("with --ids, a line is ids: 3 7 1");
    starts.push_back(ids.data());
    lengths.push_back(ids.size());
  }
  return seqport_translate_ids(translator, starts.data(), lengths.data(), lines.size(), &search,
                               results);
}

seqport_error* translate_text(seqport_translator* translator, const std::vector<std::string>& lines,
                              const seqport_search_options& search, seqport_results** results) {
  std::vector<const char*> texts;
  for (const auto& line : lines) texts.push_back(line.c_str());
  return seqport_translate(translator, texts.data(), texts.size(), &search, results);
}

// Joins the lines of `text` with spaces, whichever of Unicode's breaks ends them.
std::string one_line(std::string text) {
  for (const std::string end :
       {"\r\n", "\r", "\v", "\f", "\x1c", "\x1d", "\x1e", "\xc2\x85", "\u2028", "\u2029"}) {
    for (size_t at = 0; (at = text.find(end, at)) != text.npos;) text.replace(at, end.size(), "\n");
  }
  if (!text.empty() && text.back() == '\n') text.pop_back();
  std::replace(text.begin(), text.end(), '\n', ' ');
  return text;
}

void write(const seqport_results* results, bool as_ids, size_t first_line) {
  for (size_t i = 0, length; i < seqport_results_count(results); ++i) {
    std::string text = as_ids ? "" : seqport_results_text(results, i);
    const int64_t* ids = seqport_results_ids(results, i, &length);
    for (size_t j = 0; as_ids && j < length; ++j) text += (j ? " " : "") + std::to_string(ids[j]);
    std::cout << one_line(text) << '\n';
    if (seqport_results_truncated(results, i))
      std::cerr << "warning: line " << first_line + i
                << ": the output was truncated at its length limit\n";
    if (const std::string codes = seqport_results_warnings(results, i); !codes.empty())
      std::cerr << "warning: line " << first_line + i << ": " << codes << '\n';
  }
  if (!std::cout.flush()) fail_on("cannot write standard output");
}

}  // namespace

int main(int count, char** words) {
  std::ios::sync_with_stdio(false);
  const auto flags = parse_flags(count, words);
  const auto is_on = [&](const char* flag) { return flags[flag].as<bool>(); };
  const auto number = [&](const char* flag, int usual) {
    return flags.count(flag) ? flags[flag].as<int>() : usual;
  };
  const auto text = [&](const char* flag) {
    return flags.count(flag) ? flags[flag].as<std::string>().c_str() : nullptr;
  };
  // The next file opened would take a closed stream's number.
  if (fcntl(STDIN_FILENO, F_GETFD) < 0 && !is_on("check")) fail_on("standard input");
  if (fcntl(STDOUT_FILENO, F_GETFD) < 0) fail_on("cannot write standard output");
  seqport_open_options open{};
  open.size = sizeof open;
  open.workers = isatty(STDIN_FILENO);
  open.device = text("device");
  open.threads = number("threads", 0);
  bool is_auto = flags["device"].as<std::string>() == "auto";
  open.log_context = &is_auto;
  open.log = [](void* is_auto, const char* line) {
    if (*static_cast<bool*>(is_auto) || std::strncmp(line, "device: ", 8))
      std::fprintf(stderr, "%s\n", line);
  };
  seqport_translator* translator;
  succeed(seqport_open(text("bundle"), &open, &translator));
  if (is_on("check")) {
    succeed(seqport_self_test(translator));
    std::cout << "the checksums match, and the self-test passes on " << seqport_device(translator)
              << '\n';
    seqport_close(translator);
    return 0;
  }
  seqport_search_options search{};
  search.size = sizeof search;
  succeed(seqport_default_search(translator, &search));
  search.beams = number("beams", search.beams);
  search.max_new_tokens = number("max-new-tokens", search.max_new_tokens);
  search.source_lang = text("source-lang");
  search.target_lang = text("target-lang");
  search.keep_special_tokens = is_on("keep-special-tokens");
  search.raw = is_on("raw");
  search.no_protect = is_on("no-protect");
  search.no_checks = is_on("no-checks");
  std::vector<const char*> patterns;
  for (const auto& flag : flags.arguments()) {
    if (flag.key() == "protect") patterns.push_back(flag.value().c_str());
  }
  search.protect = patterns.data();
  search.protect_count = patterns.size();
  search.n_best = 1;
  const bool as_ids = is_on("ids");
  Input input;
  std::vector<std::string> lines;
  for (size_t line = 1; !(lines = input.read_lines()).empty(); line += lines.size()) {
    seqport_results* results;
    succeed((as_ids ? translate_ids : translate_text)(translator, lines, search, &results), line);
    write(results, as_ids, line);
    seqport_results_free(results);
  }
  seqport_close(translator);
}
