// What the host passes to each CUDA kernel. NVRTC reads this too, and has no standard headers.
// (It reads the device code as one text, in which `#pragma once` would be out of place.)
#ifndef SEQPORT_CUDA_ARGUMENTS_H
#define SEQPORT_CUDA_ARGUMENTS_H

namespace seqport::kernels::cuda {

using Half = unsigned short;  // the bits of an fp16 value
using Long = long long;

constexpr int kWarpSize = 32, kMostThreads = 1024, kMostAttentionWarps = 4;
constexpr int kVectorSize = 8;  // the values that a thread loads at once: 16 bytes

struct AttentionArguments {
  const Half* projected;  // [rows, queries, width]; with `slots`, three times as wide: k, v and q
  Half *keys, *values;    // [rows, length, width]
  const Half* bias;       // [rows or 1, heads or 1, queries, length]
  const Long* slots;      // [rows]: where a row's new keys and values go. Null in cross-attention.
  Half* attended;         // [rows, queries, width]
  int queries, length, heads, head_size;
  float cap;                               // of the scores, before the bias; 0 is none
  int group_bits;                          // 2 to this power threads share a key
  Long bias_row_stride, bias_head_stride;  // zero where it broadcasts
};

constexpr int kPanelColumns = 2 * kVectorSize, kMostLinearThreads = 512;

struct LinearArguments {
  const Half* x;             // [rows, inputs]
  const Half* weight;        // [inputs, columns]
  const Half *bias, *floor;  // [columns], or null
  Half* y;                   // [rows, columns]
  Long rows;
  int inputs, columns;
};

struct NormArguments {
  const Half *branch, *skip;        // [rows, width]
  const Half *gain, *shift, *bias;  // [width]; the last two may be null
  Half *normed, *summed;            // the latter may be null
  int width;
  float epsilon;
  bool is_rms;
};

struct RankArguments {
  const Half* products;    // [rows, vocabulary]
  const Half* bias;        // [vocabulary], or null
  const Long* wanted_ids;  // [rows, wanted]
  Long* top_ids;           // [rows, k]
  float *top_logits, *wanted_logits, *log_normalizer;
  int vocabulary, k, wanted;
};

}  // namespace seqport::kernels::cuda
#endif
