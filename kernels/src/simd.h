// The inner loops, compiled once for each instruction set. They check nothing.
#pragma once

#include <cstddef>
#include <cstdint>

namespace seqport::kernels {

// Weights lie in panels of [inputs / 4][16 columns][4 inputs]: a cache line for each 4 inputs.
constexpr size_t kPanelColumns = 16, kQuad = 4;
constexpr size_t kColumnBlock = 64;  // the columns are padded to this, the widest tile
constexpr float kMasked = -1e29f;    // a bias below this hides its slot

enum class Norm { none, rms, layer };
enum class Activation { none, relu, gelu, gelu_tanh, silu };
// A row's scale takes its peak to 127, or to 255 for a ReLU's `positive` part. `seven_bit` also
// holds its root mean square to kSevenBitRms. Only version 1 of the operators has `fixed`, a scale
// of 1, and `split`, which adds a second row of bytes for the remainders.
enum class Rounding { fixed, rows, positive, split, seven_bit };
constexpr float kSevenBitRms = 21, kRemainderRange = 126;
constexpr size_t kRotation = 64;  // inputs in a block of the Hadamard transform

// What is done to a row of floats on its way to bytes, in this order.
struct Quantization {
  Activation activation;
  bool is_gated;  // the row's second half multiplies its first, after the activation
  Norm norm;
  float epsilon;
  const float *gain, *shift;  // either may be null
  bool is_rotated;
  Rounding rounding;
  size_t width, depth;  // the inputs, and the bytes that they are padded to
};

// Four neighbouring bytes of a row, listed because they are not all zero.
struct Quad {
  uint32_t at;  // of their weights in a panel
  uint32_t quantized;
  int32_t signs;  // two 16-bit factors, both 1 or both -1
};

// Three ways to the same integer sums, of which the rows decide the quickest.
enum class Method {
  dense,
  sparse,    // only the listed quads count; after a ReLU, most are zero
  seven_bit  // values clipped to 7 bits, with a zero point of 64; listed quads hold the rest
};

constexpr size_t kSevenBitLines = 4;  // of a panel, whose products the 7-bit method adds in 16 bits

// Whether no input can make a panel's 16-bit sums overflow.
struct Headroom {
  bool in_any_method, with_seven_bits;
};

struct Product {
  Method method;
  const uint8_t* rows;  // [count][depth]
  const float* row_scales;
  const Quad* quads;       // [count][quad_room(depth)]
  const uint32_t* listed;  // the number of each row's
  size_t count, depth;
  const int8_t* panels;
  const int32_t* offsets;  // of each column; these three are padded like the panels
  const float *scales, *bias;
  size_t columns;          // without padding
  const uint32_t* places;  // where each row goes in `output`, and lies in `residual`
  const float* residual;   // may be null
  float* output;           // its first column is the first that is asked for
  size_t stride;
};

// The logarithm of a sum of exponentials is `max + log(sum)`.
struct Exponentials {
  float max, sum;
};

// One head of one sentence. Strides count elements.
template <typename Key, typename Value>
struct Head {
  const float* queries;
  float* output;
  size_t count, stride;  // of the queries, and of the output
  const Key* keys;
  const Value* values;
  size_t slots, slot_stride, size;  // for bytes, the stride must be the size
  const float* bias;                // [count][slots]
  float score_scale;                // floats ignore these two
  const float* value_scales;
  float cap = 0;              // of the scores, before the bias; 0 is none
  size_t fetch_ahead = 0;     // from a key or value to one that will soon be read
  bool repeats_bias = false;  // the last head in this scratch space had the same bias and sizes
};

struct ScreenLoops;

struct Simd {
  // Returns the row's scale. `scratch` holds `depth` floats.
  float (*quantize_row)(const Quantization&, const float* row, float* scratch, uint8_t* quantized);
  // With a scale of 1, and a zero point of 128 unless they are signed.
  void (*quantize_to_bytes)(const float* row, size_t count, bool is_signed, uint8_t* quantized);
  // These two list a row's quads for a method, and return their number.
  uint32_t (*list_sparse)(const uint8_t* quantized, size_t depth, Quad* quads);
  uint32_t (*list_clipped)(const uint8_t* quantized, size_t depth, Quad* quads, uint8_t* clipped);
  // The share of all quads that may be listed, before the dense method is quicker.
  float most_sparse, most_clipped;
  // With more rows, the dense method's reuse of its weights is worth more than any sparsity.
  size_t most_sparse_rows;
  // Adds up each column of one panel.
  Headroom (*sum_panel)(const int8_t* panel, size_t depth, int32_t* sums);
  // `first` is a multiple of kColumnBlock.
  void (*multiply)(const Product&, size_t first, size_t last);
  Exponentials (*exponentials)(const float* logits, size_t count);
  void (*cap_row)(float* logits, size_t count, float cap);  // a cap of 0 is none
  size_t (*attention_scratch)(size_t slots, size_t size);   // in floats
  void (*attend_int8)(const Head<uint8_t, int8_t>&, float* scratch);
  void (*attend_float)(const Head<float, float>&, float* scratch);
  const ScreenLoops* screen;
};

struct InstructionSet {
  const char* name;
  const Simd* simd;
};

// The best that this processor has, or the one that SEQPORT_KERNELS names. Null if there is none.
const InstructionSet* instruction_set();

inline const Simd& simd() { return *instruction_set()->simd; }

constexpr size_t round_up(size_t count, size_t block) {
  return (count + block - 1) / block * block;
}

constexpr size_t quad_room(size_t depth) { return depth / kQuad * 2 + 1; }

}  // namespace seqport::kernels
