#include "decoding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "error.h"

namespace seqport {
namespace {

constexpr auto kBool = ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL;
constexpr int64_t kEncodedAtOnce = 256;  // tokens, on a CPU
// A CPU's kernel adds up a shorter last block in another order, so padding would change a sum.
constexpr int64_t kSummedTogether = 4;

int64_t whole_blocks(int64_t count, int64_t block) { return (count + block - 1) / block * block; }

}  // namespace

Decoding::Decoding(Graphs& graphs, const Manifest& manifest, const std::vector<const Ids*>& sources,
                   int64_t beams, bool grows_early)
    : graphs_(graphs),
      manifest_(manifest),
      grows_early_(grows_early && graphs.on_gpu),
      beams_(beams),
      source_length_(whole_blocks(sources[0]->size(), graphs.on_gpu ? 1 : kSummedTogether)) {
  const std::vector<Ids> each_beam(beams);
  for (size_t i = 0; i < sources.size(); ++i) {
    rows_.push_back({i, each_beam, each_beam, each_beam, Ids(beams)});
    places_.push_back(i);
    for (int64_t id : *sources[i]) source_mask_.push_back(id != manifest.pad);
    source_mask_.resize((i + 1) * source_length_);
  }
  const double widest =
      std::max<double>(manifest.widest_activation, 1.0 * manifest.heads * source_length_);
  require_countable(widest * sources.size() * source_length_);
  encode(sources);
}

// A CPU takes a few rows at a time, without their common padding.
void Decoding::encode(const std::vector<const Ids*>& sources) {
  const int64_t count = sources.size();
  for (int64_t first = 0, rows; first < count; first += rows) {
    const int64_t length = sources[first]->size();
    rows = graphs_.on_gpu ? count : std::clamp<int64_t>(kEncodedAtOnce / length, 1, count - first);
    Ids ids;
    std::vector<uint8_t> mask;
    for (int64_t row = first; row < first + rows; ++row) {
      ids.insert(ids.end(), sources[row]->begin(), sources[row]->end());
      ids.resize((row - first + 1) * length, manifest_.pad.value_or(0));
      std::copy_n(&source_mask_[row * source_length_], length, std::back_inserter(mask));
    }
    Ort::IoBinding binding(graphs_.encoder);
    binding.BindInput("source_ids", tensor(graphs_, ids, {rows, length}));
    binding.BindInput("source_mask", tensor(graphs_, mask, {rows, length}, kBool));
    for (const auto& name : graphs_.memory_names)
      binding.BindOutput(name.c_str(), graphs_.on_gpu ? graphs_.device : graphs_.host);
    binding.SynchronizeInputs();
    graphs_.encoder.Run({}, binding);
    auto parts = binding.GetOutputValues();
    if (rows == count && length == source_length_) {
      memory_ = std::move(parts);
      return;
    }
    while (memory_.size() < parts.size())
      memory_.push_back(graphs_.zeros(graphs_.types[memory_.size()], count, source_length_));
    for (size_t i = 0; i < parts.size(); ++i) {
      for (int64_t lane = 0; lane < rows * graphs_.lanes; ++lane) {
        std::memcpy(slot(memory_[i], source_length_, first * graphs_.lanes + lane, 0),
                    slot(parts[i], length, lane, 0), length * graphs_.slot_bytes);
      }
    }
  }
}

void Decoding::feed(size_t sentence, int64_t beam, int64_t token, int64_t parent, Ids wanted) {
  Row& row = rows_[places_[sentence]];
  row.tokens[beam] = token;
  row.next[beam] = row.seen[parent];
  row.wanted[beam] = std::move(wanted);
}

void Decoding::step(int64_t k) {
  stepped_ = position_ || graphs_.on_gpu ? beams_ : 1;  // beams begin alike
  const int64_t rows = rows_.size(), hypotheses = rows * stepped_;
  k_ = std::min(k, manifest_.target.size);
  width_ = 1;
  for (size_t place = 0; place < rows_.size(); ++place) {
    Row& row = rows_[place];
    if (!graphs_.on_gpu && beams_ > 1 && position_ % 2 == 0) close_gaps(place);
    row.seen = row.next;
    for (const Ids& ids : row.wanted) width_ = std::max<int64_t>(width_, ids.size());
  }
  make_room();

  Ids tokens, positions(rows, position_++), slots, wanted, candidates{k_};
  std::vector<uint8_t> target_mask(hypotheses * capacity_);
  for (Row& row : rows_) {
    slots.push_back(row.free_slot);
    for (int64_t beam = 0; beam < stepped_; ++beam) {
      row.seen[beam].push_back(row.free_slot++);
      for (int64_t seen : row.seen[beam]) target_mask[tokens.size() * capacity_ + seen] = true;
      tokens.push_back(row.tokens[beam]);
      wanted.insert(wanted.end(), row.wanted[beam].begin(), row.wanted[beam].end());
      wanted.resize(tokens.size() * width_);
    }
  }
  top_ids_.resize(hypotheses * k_);
  top_logits_.resize(hypotheses * k_);
  wanted_logits_.resize(hypotheses * width_);
  log_normalizers_.resize(hypotheses);

  // Host values reach a device when they are bound, so each step binds them anew.
  Ort::IoBinding binding(graphs_.decoder);
  binding.BindInput("tokens", tensor(graphs_, tokens, {rows, stepped_}));
  binding.BindInput("positions", tensor(graphs_, positions, {rows}));
  binding.BindInput("slots", tensor(graphs_, slots, {rows}));
  binding.BindInput("source_mask", tensor(graphs_, source_mask_, {rows, source_length_}, kBool));
  binding.BindInput("target_mask",
                    tensor(graphs_, target_mask, {rows, stepped_, capacity_}, kBool));
  binding.BindInput("k", tensor(graphs_, candidates, {1}));
  binding.BindInput("wanted_ids", tensor(graphs_, wanted, {hypotheses, width_}));
  for (size_t i = 0; i < memory_.size(); ++i) {
    const auto cache = graphs_.first_rows(cache_[i], rows);  // one buffer, so written in place
    binding.BindInput(graphs_.memory_names[i].c_str(), graphs_.first_rows(memory_[i], rows));
    binding.BindInput(graphs_.cache_names[i].c_str(), cache);
    binding.BindOutput(("next_" + graphs_.cache_names[i]).c_str(), cache);
  }
  binding.BindOutput("top_ids", tensor(graphs_, top_ids_, {hypotheses, k_}));
  binding.BindOutput("top_logits", tensor(graphs_, top_logits_, {hypotheses, k_}));
  binding.BindOutput("wanted_logits", tensor(graphs_, wanted_logits_, {hypotheses, width_}));
  binding.BindOutput("log_normalizer", tensor(graphs_, log_normalizers_, {hypotheses, 1}));
  binding.SynchronizeInputs();
  graphs_.decoder.Run({}, binding);
}

Decoding::Candidates Decoding::candidates(size_t sentence, int64_t beam) const {
  const size_t at = places_[sentence] * stepped_ + beam;
  if (!std::isfinite(log_normalizers_[at])) {
    throw Error(SEQPORT_CHECK_FAILED, "the decoder gave a score that is not a finite number");
  }
  return {&top_ids_[at * k_], &top_logits_[at * k_], &wanted_logits_[at * width_],
          log_normalizers_[at], k_};
}

// On a CPU the last row takes its place. On a GPU it stays, and repeats its last step.
void Decoding::drop(size_t sentence) {
  if (graphs_.on_gpu) return;
  const size_t gap = places_[sentence], last = rows_.size() - 1, lanes = graphs_.lanes;
  if (gap != last) {
    for (auto [states, length] :
         {std::pair(&memory_, source_length_), std::pair(&cache_, capacity_)}) {
      for (auto& state : *states) {
        std::memcpy(slot(state, length, gap * lanes, 0), slot(state, length, last * lanes, 0),
                    lanes * length * graphs_.slot_bytes);
      }
    }
    std::copy_n(&source_mask_[last * source_length_], source_length_,
                &source_mask_[gap * source_length_]);
    rows_[gap] = std::move(rows_[last]);
    places_[rows_[gap].sentence] = gap;
  }
  rows_.pop_back();
}

// Frees the slots that no beam sees any more. The others keep their order.
void Decoding::close_gaps(size_t place) {
  Row& row = rows_[place];
  Ids moved(row.free_slot, -1);
  for (const Ids& slots : row.next) {
    for (int64_t seen : slots) moved[seen] = 0;
  }
  row.free_slot = 0;
  for (int64_t old = 0; old < int64_t(moved.size()); ++old) {
    if (moved[old] < 0 || (moved[old] = row.free_slot++) == old) continue;
    for (auto& state : cache_) {
      for (size_t lane = place * graphs_.lanes; lane < (place + 1) * graphs_.lanes; ++lane) {
        std::memcpy(slot(state, capacity_, lane, moved[old]), slot(state, capacity_, lane, old),
                    graphs_.slot_bytes);
      }
    }
  }
  for (Ids& slots : row.next) {
    for (int64_t& seen : slots) seen = moved[seen];
  }
}

// A CPU's attention pays for the cache's capacity, and a GPU pays more for each growth.
void Decoding::make_room() {
  int64_t needed = grows_early_ && position_ == 1 ? capacity_ + 1 : 0;
  for (const Row& row : rows_) needed = std::max(needed, row.free_slot + beams_);
  if (needed <= capacity_) return;
  const int64_t stride = graphs_.on_gpu     ? 32 * beams_
                         : graphs_.is_fused ? 32
                         : beams_ == 1      ? 8
                                            : 16;
  capacity_ = whole_blocks(needed, stride);
  const double rows = rows_.size(),
               scores = 1.0 * manifest_.heads * std::max(capacity_, source_length_);
  require_countable(rows * capacity_ * graphs_.width);
  require_countable(
      rows * beams_ *
      std::max<double>({scores, 1.0 * manifest_.target.size, 1.0 * manifest_.widest_activation}));
  for (auto& state : cache_) state = graphs_.lengthened(state, rows_.size(), capacity_);
  while (cache_.size() < memory_.size())
    cache_.push_back(graphs_.zeros(graphs_.types[cache_.size()], rows_.size(), capacity_));
}

// ONNX Runtime's CUDA kernels count elements in 32 bits. Past that, they corrupt memory in silence.
// The translator retries a batch that is refused in halves.
void Decoding::require_countable(double elements) const {
  require(!graphs_.on_gpu || elements <= INT32_MAX, SEQPORT_INVALID_ARGUMENT,
          "this needs a tensor of more elements than CUDA's kernels can count; use a shorter "
          "source, fewer beams or tokens, or the CPU");
}

char* Decoding::slot(Ort::Value& state, int64_t length, size_t lane, int64_t index) const {
  return state.GetTensorMutableData<char>() + (lane * length + index) * graphs_.slot_bytes;
}

}  // namespace seqport
