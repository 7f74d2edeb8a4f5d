// One batch in progress: all that a search knows of the model. See docs/bundle.md.
#pragma once

#include "graphs.h"

namespace seqport {

class Decoding {
 public:
  // Runs the encoder. The sources come longest first.
  // With `grows_early`, a GPU's cache grows at the second step, needed or not.
  Decoding(Graphs& graphs, const Manifest& manifest, const std::vector<const Ids*>& sources,
           int64_t beams, bool grows_early);

  // Gives a beam of a sentence its next token, and the beam whose history it continues.
  void feed(size_t sentence, int64_t beam, int64_t token, int64_t parent, Ids wanted);
  void step(int64_t k);
  void drop(size_t sentence);

  struct Candidates {
    const int64_t* ids;  // `k` of them, best first
    const float* logits;
    const float* wanted_logits;
    float log_normalizer;
    int64_t k;
  };
  Candidates candidates(size_t sentence, int64_t beam) const;

 private:
  struct Row {
    size_t sentence;
    std::vector<Ids> seen, next;  // each beam's slots, before and after this step
    std::vector<Ids> wanted;
    Ids tokens;
    int64_t free_slot = 0;
  };

  void encode(const std::vector<const Ids*>& sources);
  void close_gaps(size_t place);
  void make_room();
  void require_countable(double elements) const;
  char* slot(Ort::Value& state, int64_t length, size_t lane, int64_t index) const;

  Graphs& graphs_;
  const Manifest& manifest_;
  const bool grows_early_;
  const int64_t beams_, source_length_;
  int64_t position_ = 0, capacity_ = 0, k_ = 0, width_ = 0, stepped_ = 0;
  std::vector<Row> rows_;
  std::vector<size_t> places_;  // each sentence's row
  std::vector<uint8_t> source_mask_;
  std::vector<Ort::Value> memory_, cache_;
  Ids top_ids_;
  std::vector<float> top_logits_, wanted_logits_, log_normalizers_;
};

}  // namespace seqport
