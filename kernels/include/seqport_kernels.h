/* seqport's fused operators, as an ONNX Runtime custom operator library. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* The newest version of the operators. A bundle's manifest names the one that it calls, under
 * `operators`, and every version up to this one is served. */
#define SEQPORT_OPERATORS 2

struct OrtApiBase;
struct OrtSessionOptions;
struct OrtStatus;

/* ONNX Runtime calls this. It leaves the CPU's operators out if there is no instruction set to
 * use, and registers nothing if SEQPORT_KERNELS is off. */
struct OrtStatus* RegisterCustomOps(struct OrtSessionOptions* options,
                                    const struct OrtApiBase* base);

int seqport_kernels_version(void);

/* A short hash of this library's source and compiler. A bundle records the one that verified it. */
const char* seqport_kernels_build(void);

/* Such as "avx2". NULL if this processor has none, or SEQPORT_KERNELS names none that it has. */
const char* seqport_kernels_instruction_set(void);

/* Compiles the CUDA kernels for a GPU, which their first launch would otherwise do. Returns NULL,
 * or why they cannot be used. That text lives until the thread's next call. */
const char* seqport_kernels_load_cuda(int gpu);

/* How many threads the calling thread's operators use from now on, itself included. */
void seqport_kernels_use_threads(int count);

#ifdef __cplusplus
}
#endif
