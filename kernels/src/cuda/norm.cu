// HalfNorm: a residual sum, and the norm after it. A block serves a row, a vector to a thread.
namespace seqport::kernels::cuda {

extern "C" __global__ void __launch_bounds__(kMostThreads) add_and_norm(NormArguments a) {
  const int channel = threadIdx.x * kVectorSize;
  const Long place = Long(blockIdx.x) * a.width + channel;
  const bool is_inside = channel < a.width;
  const auto given = [&](const Half* tensor, Long offset) {
    return is_inside && tensor ? load(tensor + offset) : Vector{};
  };
  wait_for_previous_kernel();
  const Vector branch = given(a.branch, place), skip = given(a.skip, place);
  const Vector bias = given(a.bias, channel);
  const Vector gain = given(a.gain, channel), shift = given(a.shift, channel);

  float x[kVectorSize], sum = 0, squares = 0;
  for (int i = 0; i < kVectorSize; ++i)
    sum += x[i] = to_float(branch[i]) + to_float(skip[i]) + to_float(bias[i]);
  if (is_inside && a.summed) store(a.summed + place, to_vector(x));

  __shared__ float sums[kWarpSize], sums_of_squares[kWarpSize];
  const float mean = a.is_rms ? 0 : block_sum(sum, sums) / a.width;
  for (int i = 0; i < kVectorSize; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const float variance = block_sum(is_inside ? squares : 0, sums_of_squares) / a.width;
  const float scale = rsqrtf(variance + a.epsilon);
  for (int i = 0; i < kVectorSize; ++i)
    x[i] = (x[i] - mean) * scale * to_float(gain[i]) + to_float(shift[i]);
  if (is_inside) store(a.normed + place, to_vector(x));
}

}  // namespace seqport::kernels::cuda
