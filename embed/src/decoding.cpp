#include "decoding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "error.h"

namespace seqport {
namespace {

constexpr auto kBool = ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL;
// A CPU's kernel adds up a shorter last block in another order, so padding would change a sum.
constexpr int64_t kSummedTogether = 4;

int64_t whole_blocks(int64_t count, int64_t block) { return (count + block - 1) / block * block; }

// Whether an axis is worth copying its tensors for: it is too short, or a quarter is padding.
bool misfits(int64_t length, int64_t needed) { return needed > length || 4 * needed <= 3 * length; }

}  // namespace

void Decoding::Row::feed(int64_t beam, int64_t token, int64_t parent, Ids wanted_ids) {
  tokens[beam] = token;
  next[beam] = seen[parent];
  wanted[beam] = std::move(wanted_ids);
}

std::vector<Decoding::Row*> Decoding::add(const std::vector<const Ids*>& sources) {
  const size_t count = sources.size(), first_place = rows_.size();
  make_rows(count, sources[0]->size());
  const double widest =
      std::max<double>(manifest_.widest_activation, 1.0 * manifest_.heads * source_length_);
  require_countable(widest * count * source_length_);
  std::vector<Row*> added;
  for (const Ids* source : sources) {
    added.push_back(rows_.emplace_back(std::make_unique<Row>(rows_.size(), beams_)).get());
    for (int64_t id : *source) added.back()->source_mask.push_back(id != manifest_.pad);
  }
  // A CPU pays for padding, so it encodes sources of like length together.
  for (size_t first = 0, last = 0; first < count; first = last) {
    while (last < count &&
           (graphs_.on_gpu || 8 * sources[last]->size() >= 7 * sources[first]->size()))
      ++last;
    encode(&sources[first], last - first, first_place + first);
  }
  return added;
}

// Lays the tensors out for the rows that they hold and `count` more, which are left clear.
void Decoding::make_rows(int64_t count, int64_t longest_source) {
  const int64_t held = rows_.size();
  for (const auto& row : rows_)
    longest_source = std::max<int64_t>(longest_source, row->source_mask.size());
  const bool is_full = held + count > room_;
  if (is_full) room_ = std::max(held + count, 2 * room_);
  const auto fit = [&](std::vector<Ort::Value>& states, int64_t& length, int64_t needed) {
    const bool moves = is_full || misfits(length, needed);
    if (moves) length = needed;
    for (auto& state : states) {
      if (moves) state = graphs_.resized(state, held, room_, length);
      std::memset(slot(state, length, held * graphs_.lanes, 0), 0,
                  count * graphs_.lanes * length * graphs_.slot_bytes);
    }
  };
  fit(memory_, source_length_, whole_blocks(longest_source, graphs_.on_gpu ? 1 : kSummedTogether));
  if (!cache_.empty()) fit(cache_, capacity_, slots_needed());
}

void Decoding::encode(const Ids* const* sources, int64_t count, size_t first_place) {
  const int64_t length = sources[0]->size();
  Ids ids(count * length, manifest_.pad.value_or(0));
  std::vector<uint8_t> mask(count * length);
  for (int64_t i = 0; i < count; ++i) {
    const auto& own = rows_[first_place + i]->source_mask;
    std::copy(own.begin(), own.end(), &mask[i * length]);
    std::copy(sources[i]->begin(), sources[i]->end(), &ids[i * length]);
  }
  Ort::IoBinding binding(graphs_.encoder);
  binding.BindInput("source_ids", tensor(graphs_, ids, {count, length}));
  binding.BindInput("source_mask", tensor(graphs_, mask, {count, length}, kBool));
  for (const auto& name : graphs_.memory_names)
    binding.BindOutput(name.c_str(), graphs_.on_gpu ? graphs_.device : graphs_.host);
  binding.SynchronizeInputs();
  graphs_.encoder.Run({}, binding);
  auto parts = binding.GetOutputValues();
  if (count == room_ && length == source_length_) {
    memory_ = std::move(parts);
    return;
  }
  while (memory_.size() < parts.size())
    memory_.push_back(graphs_.zeros(graphs_.types[memory_.size()], room_, source_length_));
  for (size_t i = 0; i < parts.size(); ++i) {
    for (int64_t lane = 0; lane < count * graphs_.lanes; ++lane) {
      std::memcpy(slot(memory_[i], source_length_, first_place * graphs_.lanes + lane, 0),
                  slot(parts[i], length, lane, 0), length * graphs_.slot_bytes);
    }
  }
}

void Decoding::step(int64_t k) {
  // Beams begin alike, so on a CPU a row's first step keeps only one, and fills only one slot.
  stepped_ = furthest_position() || graphs_.on_gpu ? beams_ : 1;
  const int64_t rows = rows_.size(), hypotheses = rows * stepped_;
  k_ = std::min(k, manifest_.target.size);
  width_ = 1;
  for (const auto& row : rows_) {
    if (!graphs_.on_gpu && beams_ > 1 && row->position % 2 == 0) close_gaps(*row);
    row->seen = row->next;
    for (const Ids& ids : row->wanted) width_ = std::max<int64_t>(width_, ids.size());
  }
  make_slots();

  Ids tokens, positions, slots, wanted, candidates{k_};
  std::vector<uint8_t> source_mask(rows * source_length_), target_mask(hypotheses * capacity_);
  for (const auto& row : rows_) {
    std::copy(row->source_mask.begin(), row->source_mask.end(),
              &source_mask[row->place * source_length_]);
    positions.push_back(row->position);
    slots.push_back(row->free_slot);
    for (int64_t beam = 0; beam < stepped_; ++beam) {
      row->seen[beam].push_back(row->free_slot + beam);
      for (int64_t seen : row->seen[beam]) target_mask[tokens.size() * capacity_ + seen] = true;
      tokens.push_back(row->tokens[beam]);
      wanted.insert(wanted.end(), row->wanted[beam].begin(), row->wanted[beam].end());
      wanted.resize(tokens.size() * width_);
    }
    row->free_slot += row->position || graphs_.on_gpu ? beams_ : 1;
    ++row->position;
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
  binding.BindInput("source_mask", tensor(graphs_, source_mask, {rows, source_length_}, kBool));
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

Decoding::Candidates Decoding::candidates(const Row& row, int64_t beam) const {
  const size_t at = row.place * stepped_ + beam;
  if (!std::isfinite(log_normalizers_[at])) {
    throw Error(SEQPORT_CHECK_FAILED, "the decoder gave a score that is not a finite number");
  }
  return {&top_ids_[at * k_], &top_logits_[at * k_], &wanted_logits_[at * width_],
          log_normalizers_[at], k_};
}

// On a CPU the last row takes its place. On a GPU it stays, and repeats its last step.
void Decoding::drop(const Row& row) {
  if (graphs_.on_gpu) return;
  const size_t gap = row.place, last = rows_.size() - 1, lanes = graphs_.lanes;
  if (gap != last) {
    for (auto [states, length] :
         {std::pair(&memory_, source_length_), std::pair(&cache_, capacity_)}) {
      for (auto& state : *states) {
        std::memcpy(slot(state, length, gap * lanes, 0), slot(state, length, last * lanes, 0),
                    lanes * length * graphs_.slot_bytes);
      }
    }
    rows_[gap] = std::move(rows_[last]);
    rows_[gap]->place = gap;
  }
  rows_.pop_back();
}

int64_t Decoding::furthest_position() const {
  int64_t furthest = 0;
  for (const auto& row : rows_) furthest = std::max(furthest, row->position);
  return furthest;
}

// Frees the slots that no beam sees any more. The others keep their order.
void Decoding::close_gaps(Row& row) {
  const size_t place = row.place;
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
int64_t Decoding::slots_needed() const {
  int64_t needed = beams_;
  for (const auto& row : rows_) needed = std::max(needed, row->free_slot + beams_);
  if (grows_early_ && furthest_position() == 1) needed = std::max(needed, capacity_ + 1);
  const int64_t stride = graphs_.on_gpu     ? 32 * beams_
                         : graphs_.is_fused ? 32
                         : beams_ == 1      ? 8
                                            : 16;
  return whole_blocks(needed, stride);
}

void Decoding::make_slots() {
  const int64_t needed = slots_needed();
  if (needed <= capacity_) return;
  capacity_ = needed;
  const double rows = rows_.size(),
               scores = 1.0 * manifest_.heads * std::max(capacity_, source_length_);
  require_countable(rows * capacity_ * graphs_.width);
  require_countable(
      rows * beams_ *
      std::max<double>({scores, 1.0 * manifest_.target.size, 1.0 * manifest_.widest_activation}));
  for (auto& state : cache_) state = graphs_.resized(state, rows_.size(), room_, capacity_);
  while (cache_.size() < memory_.size())
    cache_.push_back(graphs_.zeros(graphs_.types[cache_.size()], room_, capacity_));
}

// ONNX Runtime's CUDA kernels count elements in 32 bits. Past that, they corrupt memory in silence.
// The scheduler retries a batch that is refused in halves.
void Decoding::require_countable(double elements) const {
  require(!graphs_.on_gpu || elements <= INT32_MAX, SEQPORT_INVALID_ARGUMENT,
          "this needs a tensor of more elements than CUDA's kernels can count; use a shorter "
          "source, fewer beams or tokens, or the CPU");
}

char* Decoding::slot(Ort::Value& state, int64_t length, size_t lane, int64_t index) const {
  return state.GetTensorMutableData<char>() + (lane * length + index) * graphs_.slot_bytes;
}

}  // namespace seqport
