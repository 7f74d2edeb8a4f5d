// HalfLinear. cuBLAS multiplies many rows, and `finish` then adds the bias and applies the floor.
// `multiply` does all of that for a few rows, in half the time that cuBLAS takes to start and end.
namespace seqport::kernels::cuda {

__device__ inline float finished(float product, Half bias, Half floor) {
  const float sum = product + to_float(bias);
  return sum < to_float(floor) ? to_float(floor) : sum;  // a NaN stays
}

extern "C" __global__ void finish(LinearArguments a) {
  const Long place = (Long(blockIdx.x) * blockDim.x + threadIdx.x) * kVectorSize;
  wait_for_previous_kernel();
  if (place >= a.rows * a.columns) return;
  const int column = place % a.columns;
  const Vector products = load(a.y + place), bias = a.bias ? load(a.bias + column) : Vector{};
  const Vector floor = a.floor ? load(a.floor + column) : Vector{};
  float y[kVectorSize];
  for (int i = 0; i < kVectorSize; ++i)
    y[i] = finished(to_float(products[i]), bias[i], a.floor ? floor[i] : kMinusInfinity);
  store(a.y + place, to_vector(y));
}

// A block gives 16 columns of one row. A thread multiplies 8 inputs by 8 columns at a time.
extern "C" __global__ void __launch_bounds__(kMostLinearThreads) multiply(LinearArguments a) {
  const int panels = (a.columns + kPanelColumns - 1) / kPanelColumns;
  const int row = blockIdx.x / panels, first_column = blockIdx.x % panels * kPanelColumns;
  const int side = threadIdx.x % 2, step = blockDim.x / 2 * kVectorSize;
  const Half* weights = a.weight + min(first_column + side * kVectorSize, a.columns - kVectorSize);
  Vector tile[kVectorSize];
  const auto load_tile = [&](int input) {
    const Half* corner = weights + Long(min(input, a.inputs - kVectorSize)) * a.columns;
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) tile[i] = load(corner + i * a.columns);
  };

  // The weights never change, so they can arrive while the kernels before this one still run.
  int input = threadIdx.x / 2 * kVectorSize;
  load_tile(input);
  wait_for_previous_kernel();
  const int column = first_column + threadIdx.x;
  const bool has_output = threadIdx.x < kPanelColumns && column < a.columns;
  const Half bias = has_output && a.bias ? a.bias[column] : 0;
  const Half floor = has_output && a.floor ? a.floor[column] : kMinusInfinity;
  float sums[kVectorSize] = {};
  while (input < a.inputs) {
    const Vector x = load(a.x + Long(row) * a.inputs + input);
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) {
      for (int c = 0; c < kVectorSize; ++c) sums[c] += to_float(x[i]) * to_float(tile[i][c]);
    }
    if ((input += step) < a.inputs) load_tile(input);
  }

  __shared__ float parts[kMostLinearThreads / kWarpSize][kPanelColumns];
  for (int c = 0; c < kVectorSize; ++c) {
    const float sum = warp_sum(sums[c], kWarpSize - 2);
    if (threadIdx.x % kWarpSize < 2) parts[threadIdx.x / kWarpSize][side * kVectorSize + c] = sum;
  }
  __syncthreads();
  if (!has_output) return;
  float product = 0;
  for (int warp = 0; warp * kWarpSize < blockDim.x; ++warp) product += parts[warp][threadIdx.x];
  a.y[Long(row) * a.columns + column] = to_half(finished(product, bias, floor));
}

}  // namespace seqport::kernels::cuda
