// seqport-translate: a filter from standard input to standard output, a line for a line.
// A pipe is answered as its lines arrive, and lines that arrive together share batches.
#include <fcntl.h>
#include <poll.h>
#include <seqport.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <deque>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace {

constexpr auto kUsage =
    "usage: seqport-translate BUNDLE [--beams N] [--max-new-tokens N] [--source-lang L] "
    "[--target-lang L] [--device D] [--threads N] [--raw] [--protect REGEX]... [--no-protect] "
    "[--no-checks] "
    "[--keep-special-tokens] [--ids] [--check]";
constexpr size_t kLinesAtOnce = 2048, kMostBytes = 1 << 20;

[[noreturn]] void fail(const std::string& message, int status = 2) {
  std::cerr << "seqport-translate: error: " << message << std::endl;
  std::quick_exit(status);
}

[[noreturn]] void fail_on(const std::string& stream) {
  fail(stream + ": " + (errno == EBADF ? "it is closed" : std::strerror(errno)));
}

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

class Flags {
 public:
  Flags(int count, char** words) {
    for (int i = 1; i < count; ++i) {
      const char* attached = words[i][0] == '-' ? std::strchr(words[i], '=') : nullptr;
      const std::string word(words[i], attached ? attached - words[i] : std::strlen(words[i]));
      const auto flag = values_.find(word);
      if (word == "--help" || word == "-h") std::cout << kUsage << std::endl, std::exit(0);
      if (word == "--version") std::cout << seqport_version() << std::endl, std::exit(0);
      if (flag == values_.end() && (bundle || word[0] == '-'))
        fail("unexpected " + word + "; " + kUsage);
      if (flag == values_.end()) {
        bundle = words[i];
      } else if (attached) {
        if (is_switch(word)) fail(word + " takes no value");
        flag->second = attached + 1;
      } else if (!(flag->second = is_switch(word) ? words[i] : words[++i])) {
        fail(word + " needs a value");
      }
      if (word == "--protect") patterns.push_back(flag->second);
    }
    if (!bundle) fail(kUsage);
  }

  const char* text(const std::string& flag) const { return values_.at(flag); }

  int number(const std::string& flag, int usual) const {
    const char* word = text(flag);
    if (!word) return usual;
    const auto [end, error] = std::from_chars(word, word + std::strlen(word), usual);
    if (error != std::errc() || *end) fail(flag + " takes a whole number");
    return usual;
  }

  const char* bundle = nullptr;
  std::vector<const char*> patterns;

 private:
  static bool is_switch(const std::string& flag) {
    return flag == "--ids" || flag == "--check" || flag == "--raw" || flag == "--no-protect" ||
           flag == "--no-checks" || flag == "--keep-special-tokens";
  }

  std::map<std::string, const char*> values_{{"--beams", {}},
                                             {"--max-new-tokens", {}},
                                             {"--source-lang", {}},
                                             {"--target-lang", {}},
                                             {"--device", {}},
                                             {"--threads", {}},
                                             {"--ids", {}},
                                             {"--raw", {}},
                                             {"--protect", {}},
                                             {"--no-protect", {}},
                                             {"--no-checks", {}},
                                             {"--check", {}},
                                             {"--keep-special-tokens", {}}};
};

// Lines from standard input, as they arrive. Only a line feed ends one.
class Input {
 public:
  // Waits for one line, then takes those that have arrived too. It is empty at the end.
  std::vector<std::string> read_lines() {
    std::vector<std::string> lines;
    while (lines.size() < kLinesAtOnce && fill(lines.empty()) && !ready_.empty()) {
      std::string line = std::move(ready_.front());
      ready_.pop_front();
      lines.push_back(checked(std::move(line)));
    }
    return lines;
  }

 private:
  // Returns whether a line or the end can be had.
  bool fill(bool block) {
    while (ready_.empty() && !at_end_) {
      pollfd input{STDIN_FILENO, POLLIN, 0};
      if (poll(&input, 1, block ? -1 : wait_ms_) == 0) return false;
      char data[1 << 16];
      const ssize_t size = read(STDIN_FILENO, data, sizeof data);
      if (size < 0 && (errno == EINTR || errno == EAGAIN)) continue;
      if (size < 0) fail_on("standard input");
      // A writer that has just sent a page or more is copying a file, and is worth a short wait.
      wait_ms_ = size >= 4096 ? 20 : 0;
      for (const char c : std::string_view(data, size)) {
        partial_ += c;
        if (c == '\n') ready_.push_back(std::exchange(partial_, {}));
      }
      at_end_ = !size || partial_.size() > kMostBytes;  // which will be refused
      if (at_end_ && !partial_.empty()) ready_.push_back(partial_);
    }
    return true;
  }

  std::string checked(std::string line) {
    const auto where = "line " + std::to_string(++number_);
    const bool too_long = line.size() > kMostBytes;
    line.erase(line.find_last_not_of("\r\n") + 1);
    if (line.find('\r') != line.npos) {
      const auto has_text = [](auto& next) {
        return next.find_first_not_of(" \t\r\n") != next.npos;
      };
      if (number_ == 1 && !(fill(false) && std::any_of(ready_.begin(), ready_.end(), has_text)))
        fail("the input's lines end with CR alone; save it with LF or CRLF");
      if (!std::exchange(warned_, true))
        std::cerr << "warning: " << where << ": a CR inside a line does not end it\n";
    }
    if (too_long) fail(where + ": longer than 1,048,576 bytes");
    if (line.find('\0') != line.npos) fail(where + ": not UTF-8 text, or it holds a NUL");
    return line.rfind("\xef\xbb\xbf", 0) == 0 ? line.substr(3) : line;
  }

  std::deque<std::string> ready_;
  std::string partial_;
  size_t number_ = 0;
  int wait_ms_ = 0;
  bool at_end_ = false, warned_ = false;
};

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
  const Flags flags(count, words);
  // The next file opened would take a closed stream's number.
  if (fcntl(STDIN_FILENO, F_GETFD) < 0 && !flags.text("--check")) fail_on("standard input");
  if (fcntl(STDOUT_FILENO, F_GETFD) < 0) fail_on("cannot write standard output");
  const bool typed = isatty(STDIN_FILENO), as_ids = flags.text("--ids");
  seqport_open_options open{};
  open.size = sizeof open, open.workers = typed;
  open.device = flags.text("--device"), open.threads = flags.number("--threads", 0);
  bool is_auto = !open.device || !std::strcmp(open.device, "auto");
  open.log_context = &is_auto;
  open.log = [](void* is_auto, const char* line) {
    if (*static_cast<bool*>(is_auto) || std::strncmp(line, "device: ", 8))
      std::fprintf(stderr, "%s\n", line);
  };
  seqport_translator* translator;
  succeed(seqport_open(flags.bundle, &open, &translator));
  if (flags.text("--check")) {
    succeed(seqport_self_test(translator));
    std::cout << "the checksums match, and the self-test passes on " << seqport_device(translator)
              << '\n';
    seqport_close(translator);
    return 0;
  }
  seqport_search_options search{};
  search.size = sizeof search;
  succeed(seqport_default_search(translator, &search));
  search.beams = flags.number("--beams", search.beams);
  search.max_new_tokens = flags.number("--max-new-tokens", search.max_new_tokens);
  search.source_lang = flags.text("--source-lang");
  search.target_lang = flags.text("--target-lang");
  search.keep_special_tokens = flags.text("--keep-special-tokens") != nullptr;
  search.raw = flags.text("--raw") != nullptr;
  search.no_protect = flags.text("--no-protect") != nullptr;
  search.no_checks = flags.text("--no-checks") != nullptr;
  search.protect = flags.patterns.data();
  search.protect_count = flags.patterns.size();
  search.n_best = 1;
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
