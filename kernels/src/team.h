// Threads that help one caller. Each calling thread has its own, and is told how many to use.
//
// ONNX Runtime's pool has one size for good, but a lone batch should get every core, and a batch
// beside others just its own.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace seqport::kernels {

// Counts the caller. It is 1 until this is called.
void use_threads(int count);

// Calls `work(first, last)` on consecutive parts of [0, count), none much smaller than `grain`.
void in_parallel(size_t count, size_t grain, const std::function<void(size_t, size_t)>& work);

// Space that the calling thread keeps from call to call. `Purpose` tells its buffers apart. It is
// not cleared, so the pages that are never written cost nothing.
template <typename T, typename Purpose>
T* scratch(size_t count) {
  thread_local std::unique_ptr<T[]> buffer;
  thread_local size_t size = 0;
  if (size < count || size > 4 * count + (1 << 22)) buffer.reset(new T[count]), size = count;
  return buffer.get();
}

}  // namespace seqport::kernels
