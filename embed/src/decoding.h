// The tensors of one batch: all that a search knows of the model. See docs/bundle.md.
#pragma once

#include <memory>

#include "graphs.h"

namespace seqport {

class Decoding {
 public:
  // One sentence, with its beams. Each row is at a position of its own.
  class Row {
   public:
    Row(size_t place, int64_t beams)
        : place(place), seen(beams), next(beams), wanted(beams), tokens(beams) {}
    // Gives a beam its next token, and the beam whose history it continues.
    void feed(int64_t beam, int64_t token, int64_t parent, Ids wanted_ids);

   private:
    friend Decoding;
    size_t place;
    std::vector<uint8_t> source_mask;
    std::vector<Ids> seen, next;  // each beam's slots, before and after this step
    std::vector<Ids> wanted;
    Ids tokens;
    int64_t position = 0, free_slot = 0;
  };

  struct Candidates {
    const int64_t* ids;  // `k` of them, best first
    const float* logits;
    const float* wanted_logits;
    float log_normalizer;
    int64_t k;
  };

  // With `grows_early`, a GPU's cache grows at the second step, needed or not.
  Decoding(Graphs& graphs, const Manifest& manifest, int64_t beams, bool grows_early)
      : graphs_(graphs),
        manifest_(manifest),
        grows_early_(grows_early && graphs.on_gpu),
        beams_(beams) {}

  // Runs the encoder on sources that come longest first. A GPU takes them only once.
  std::vector<Row*> add(const std::vector<const Ids*>& sources);
  void step(int64_t k);
  Candidates candidates(const Row& row, int64_t beam) const;
  void drop(const Row& row);
  // The most steps that any row has taken.
  int64_t furthest_position() const;

 private:
  void make_rows(int64_t count, int64_t longest_source);
  void encode(const Ids* const* sources, int64_t count, size_t first_place);
  void close_gaps(Row& row);
  int64_t slots_needed() const;
  void make_slots();
  void require_countable(double elements) const;
  char* slot(Ort::Value& state, int64_t length, size_t lane, int64_t index) const;

  Graphs& graphs_;
  const Manifest& manifest_;
  const bool grows_early_;
  const int64_t beams_;
  std::vector<std::unique_ptr<Row>> rows_;
  std::vector<Ort::Value> memory_;  // each [room_, lanes..., source_length_, width]
  std::vector<Ort::Value> cache_;   // each [room_, lanes..., capacity_, width]
  int64_t room_ = 0, source_length_ = 0, capacity_ = 0;
  int64_t k_ = 0, width_ = 0, stepped_ = 0;  // the last step's candidates, wanted ids and beams
  Ids top_ids_;
  std::vector<float> top_logits_, wanted_logits_, log_normalizers_;
};

}  // namespace seqport
