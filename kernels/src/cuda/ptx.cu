// The instructions that are written in PTX, so that compiling needs none of CUDA's headers.
namespace seqport::kernels::cuda {

__device__ inline float to_float(Half value) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value));
  return result;
}

__device__ inline Half to_half(float value) {
  Half result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(value));
  return result;
}

__device__ inline Half add(Half first, Half second) {
  Half result;
  asm("add.f16 %0, %1, %2;" : "=h"(result) : "h"(first), "h"(second));
  return result;
}

// From Hopper on, a kernel is started while the one before it still runs, which hides the launch.
// So each must call this before it touches any memory that a kernel writes.
__device__ inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace seqport::kernels::cuda
