// Sequences that are decoded together. They come from any calls, and each has its own plan.
#pragma once

#include "mailbox.h"
#include "search.h"

namespace seqport {

// One thread uses it at a time.
class Batch {
 public:
  Batch(Graphs& graphs, const Manifest& manifest, int64_t beams, bool grows_early)
      : decoding_(graphs, manifest, beams, grows_early) {}

  // Encodes those that are joining, and decodes a token for each. After it throws, only the three
  // lists may be used.
  void step();
  int64_t longest_output() const { return decoding_.furthest_position(); }

  Sequences joining, running, ended;

 private:
  struct Member {
    Sequences::iterator sequence;
    Search search;
  };

  void encode();
  void advance(Member& member);
  void remove_ended();

  Decoding decoding_;
  std::list<Member> members_;
};

}  // namespace seqport
