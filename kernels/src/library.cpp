// The operators' signatures, and their registration with ONNX Runtime.
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "cuda/module.h"
#include "cuda/operators.h"
#include "operators.h"
#include "seqport_kernels.h"
#include "team.h"

namespace seqport::kernels {
namespace {

struct Port {
  Type type;
  bool is_optional = false;
  bool is_on_host = false;  // even if the operator runs on a GPU
  OrtCustomOpInputOutputCharacteristic characteristic() const {
    return is_optional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
  }
};

template <typename T>
constexpr Port kGiven{kType<T>};
template <typename T>
constexpr Port kOptional{kType<T>, true};

// No exception may cross ONNX Runtime's C interface.
template <typename Action>
OrtStatusPtr status_of(Action action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  }
}

template <typename Computation>
struct Kernel {
  OrtStatusPtr ComputeV2(OrtKernelContext* raw) const {
    Ort::KernelContext context(raw);
    return status_of([&] { computation.compute(context); });
  }
  Computation computation;
};

template <typename Computation>
struct Operator : Ort::CustomOpBase<Operator<Computation>, Kernel<Computation>, true> {
  Operator(const char* name, std::vector<Port> inputs, std::vector<Port> outputs,
           const char* provider = "CPUExecutionProvider")
      : name(name), provider(provider), inputs(std::move(inputs)), outputs(std::move(outputs)) {}

  OrtStatusPtr CreateKernelV2(const OrtApi&, const OrtKernelInfo* info, void** kernel) const {
    return status_of(
        [&] { *kernel = new Kernel<Computation>{Computation(Ort::ConstKernelInfo(info))}; });
  }
  const char* GetName() const { return name; }
  const char* GetExecutionProviderType() const { return provider; }
  OrtMemType GetInputMemoryType(size_t i) const {
    return inputs[i].is_on_host ? OrtMemTypeCPUInput : OrtMemTypeDefault;
  }
  size_t GetInputTypeCount() const { return inputs.size(); }
  size_t GetOutputTypeCount() const { return outputs.size(); }
  Type GetInputType(size_t i) const { return inputs[i].type; }
  Type GetOutputType(size_t i) const { return outputs[i].type; }
  auto GetInputCharacteristic(size_t i) const { return inputs[i].characteristic(); }
  auto GetOutputCharacteristic(size_t i) const { return outputs[i].characteristic(); }

  const char *name, *provider;
  std::vector<Port> inputs, outputs;
};

bool is_turned_off() {
  const char* asked = std::getenv("SEQPORT_KERNELS");
  return asked && !std::strcmp(asked, "off");
}

struct Domain {
  static constexpr Port f = kGiven<float>, maybe = kOptional<float>, ids = kGiven<int64_t>;
  static constexpr Port half = kGiven<Ort::Float16_t>, maybe_half = kOptional<Ort::Float16_t>;
  static constexpr Port count{kType<int64_t>, /*is_optional=*/false, /*is_on_host=*/true};
  static constexpr const char* kCuda = "CUDAExecutionProvider";

  Domain() {
    domain.Add(&half_attention);
    domain.Add(&half_linear);
    domain.Add(&half_norm);
    domain.Add(&half_rank);
    if (!instruction_set()) return;
    for (const OrtCustomOp* each :
         std::initializer_list<const OrtCustomOp*>{&linear, &rank, &floats, &bytes, &memory})
      domain.Add(each);
  }

  Operator<cuda::HalfAttention> half_attention{"HalfAttention",
                                               {half, half, half, half, kOptional<int64_t>},
                                               {half, maybe_half, maybe_half},
                                               kCuda};
  Operator<cuda::HalfLinear> half_linear{
      "HalfLinear", {half, half, maybe_half, maybe_half}, {half}, kCuda};
  Operator<cuda::HalfNorm> half_norm{
      "HalfNorm", {half, half, half, maybe_half, maybe_half}, {half, maybe_half}, kCuda};
  Operator<cuda::HalfRank> half_rank{
      "HalfRank", {half, maybe_half, count, ids}, {ids, f, f, f}, kCuda};
  Operator<Linear> linear{
      "Linear", {f, kGiven<int8_t>, f, maybe, maybe, maybe, maybe, kOptional<bool>}, {f}};
  Operator<Rank> rank{"Rank",
                      {f, kGiven<int8_t>, f, maybe, maybe, maybe, ids, ids, kOptional<uint8_t>,
                       maybe, maybe, maybe, maybe},
                      {ids, f, f, f}};
  Operator<FloatAttention> floats{"FloatAttention", {f, f, f, f}, {f}};
  Operator<Int8Attention> bytes{
      "Int8Attention",
      {f, kGiven<uint8_t>, kGiven<int8_t>, f, f, f, maybe, maybe, kOptional<int64_t>},
      {f, kOptional<uint8_t>, kOptional<int8_t>}};
  Operator<Int8Memory> memory{"Int8Memory", {f, f}, {kGiven<uint8_t>, kGiven<int8_t>}};
  Ort::CustomOpDomain domain{"seqport"};
};

}  // namespace
}  // namespace seqport::kernels

using namespace seqport::kernels;

OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  static std::once_flag once;
  std::call_once(once, [&] { Ort::InitApi(base->GetApi(ORT_API_VERSION)); });
  return status_of([&] {
    static Domain* const operators = new Domain;  // never destroyed, since sessions point into it
    if (!is_turned_off()) Ort::UnownedSessionOptions(options).Add(operators->domain);
  });
}

int seqport_kernels_version() { return SEQPORT_OPERATORS; }

const char* seqport_kernels_build() { return SEQPORT_BUILD; }

const char* seqport_kernels_instruction_set() {
  return instruction_set() ? instruction_set()->name : nullptr;
}

const char* seqport_kernels_load_cuda(int gpu) {
  thread_local std::string reason;
  try {
    check(!is_turned_off(), "SEQPORT_KERNELS is off");
    cuda::load_kernels(gpu);
    return nullptr;
  } catch (const std::exception& error) {
    return (reason = error.what()).c_str();
  }
}

void seqport_kernels_use_threads(int count) { use_threads(count); }
