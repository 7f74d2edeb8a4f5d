#pragma once

#include <seqport.h>

#include <cstdlib>
#include <iostream>
#include <string>

inline void check(bool holds, const std::string& what) {
  if (!holds) std::cerr << "failed: " << what << std::endl, std::exit(1);
}

inline void expect(seqport_error* error, seqport_status status, const std::string& cause = "") {
  const std::string message = seqport_error_message(error);
  check(seqport_error_status(error) == status && message.find(cause) != message.npos,
        cause + ", but got: " + message);
  seqport_error_free(error);
}

inline void refused(seqport_error* error, const std::string& cause) {
  expect(error, SEQPORT_INVALID_ARGUMENT, cause);
}

inline seqport_search_options usual(const seqport_translator* translator) {
  seqport_search_options options{};
  options.size = sizeof options;
  expect(seqport_default_search(translator, &options), SEQPORT_OK);
  return options;
}
