// The loops of one instruction set, under the name that SEQPORT_KERNELS and `seqport check` use.

constexpr Simd kSimd{quantize_row,
                     quantize_to_bytes,
                     list_sparse,
                     list_clipped,
                     kMostSparse,
                     kMostClipped,
                     kMostSparseRows,
                     sum_panel,
                     multiply,
                     exponentials,
                     cap_row,
                     attention_scratch,
                     attend<uint8_t, int8_t>,
                     attend<float, float>,
                     &screen::kLoops};

#if HWY_TARGET == HWY_AVX2
constexpr InstructionSet kInstructionSet{"avx2", &kSimd};
#elif HWY_TARGET == HWY_AVX3
constexpr InstructionSet kInstructionSet{kHasDotProduct ? "avx512-vnni" : "avx512", &kSimd};
#else
constexpr InstructionSet kInstructionSet{kHasDotProduct ? "neon-dotprod" : "neon", &kSimd};
#endif
