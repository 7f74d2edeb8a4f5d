// Ending the tool with one line of error.
#pragma once

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string>

[[noreturn]] inline void fail(const std::string& message, int status = 2) {
  std::cerr << "seqport-translate: error: " << message << std::endl;
  std::quick_exit(status);
}

[[noreturn]] inline void fail_on(const std::string& stream) {
  fail(stream + ": " + (errno == EBADF ? "it is closed" : std::strerror(errno)));
}
