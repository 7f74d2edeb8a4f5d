#include "input.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "failing.h"

constexpr size_t kLinesAtOnce = 2048, kMostBytes = 1 << 20;

std::vector<std::string> Input::read_lines() {
  std::vector<std::string> lines;
  while (lines.size() < kLinesAtOnce && fill(lines.empty()) && !ready_.empty()) {
    std::string line = std::move(ready_.front());
    ready_.pop_front();
    lines.push_back(checked(std::move(line)));
  }
  return lines;
}

// Returns whether a line or the end can be had.
bool Input::fill(bool block) {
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

std::string Input::checked(std::string line) {
  const auto where = "line " + std::to_string(++number_);
  const bool too_long = line.size() > kMostBytes;
  line.erase(line.find_last_not_of("\r\n") + 1);
  if (line.find('\r') != line.npos) {
    const auto has_text = [](auto& next) { return next.find_first_not_of(" \t\r\n") != next.npos; };
    if (number_ == 1 && !(fill(false) && std::any_of(ready_.begin(), ready_.end(), has_text)))
      fail("the input's lines end with CR alone; save it with LF or CRLF");
    if (!std::exchange(warned_, true))
      std::cerr << "warning: " << where << ": a CR inside a line does not end it\n";
  }
  if (too_long) fail(where + ": longer than 1,048,576 bytes");
  if (line.find('\0') != line.npos) fail(where + ": not UTF-8 text, or it holds a NUL");
  return line.rfind("\xef\xbb\xbf", 0) == 0 ? line.substr(3) : line;
}
