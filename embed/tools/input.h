// Lines from standard input, as they arrive. Only a line feed ends one.
#pragma once

#include <deque>
#include <string>
#include <vector>

class Input {
 public:
  // Waits for one line, then takes those that have arrived too. It is empty at the end.
  std::vector<std::string> read_lines();

 private:
  bool fill(bool block);
  std::string checked(std::string line);

  std::deque<std::string> ready_;
  std::string partial_;
  size_t number_ = 0;
  int wait_ms_ = 0;
  bool at_end_ = false, warned_ = false;
};
