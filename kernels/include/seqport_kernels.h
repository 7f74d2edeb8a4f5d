/* seqport's fused CPU operators, as an ONNX Runtime custom operator library. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* The operators' version. A bundle's manifest names the one that it calls, under `operators`. */
#define SEQPORT_OPERATORS 1

struct OrtApiBase;
struct OrtSessionOptions;
struct OrtStatus;

/* ONNX Runtime calls this. It registers nothing if there is no instruction set to use. */
struct OrtStatus* RegisterCustomOps(struct OrtSessionOptions* options,
                                    const struct OrtApiBase* base);

int seqport_kernels_version(void);

/* Such as "avx2". NULL if this processor has none, or SEQPORT_KERNELS names none that it has. */
const char* seqport_kernels_instruction_set(void);

/* How many threads the calling thread's operators use from now on, itself included. */
void seqport_kernels_use_threads(int count);

#ifdef __cplusplus
}
#endif
