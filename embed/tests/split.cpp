// Prints each line's sentences, with tabs between them.
#include <iostream>
#include <string>

#include "splitting.h"

int main() {
  for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
    const char* gap = "";
    for (const auto sentence : seqport::split_sentences(line))
      std::cout << gap << sentence, gap = "\t";
  }
}
