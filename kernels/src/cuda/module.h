// The CUDA kernels, compiled for a GPU when it first needs them.
//
// NVRTC comes with ONNX Runtime's CUDA extra, and is loaded at run time, as the driver is. So
// building this needs no CUDA toolkit, and one build serves every card.
#pragma once

#include <cstddef>

namespace seqport::kernels::cuda {

// Compiles the kernels for a GPU, if that has not been done. Throws if they cannot be loaded.
void load_kernels(int gpu);

// Queues a kernel on the current GPU. `arguments` points to the one struct that it takes.
void launch(const char* kernel, size_t blocks, int threads, void* stream, void* arguments);

// Queues a copy within device memory.
void copy(void* to, const void* from, size_t bytes, void* stream);

}  // namespace seqport::kernels::cuda
