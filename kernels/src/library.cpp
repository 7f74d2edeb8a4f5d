// The operators' signatures, and their registration with ONNX Runtime.
#include <mutex>

#include "operators.h"
#include "seqport_kernels.h"
#include "team.h"

namespace seqport::kernels {
namespace {

struct Port {
  Type type;
  bool is_optional = false;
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
  Operator(const char* name, std::vector<Port> inputs, std::vector<Port> outputs)
      : name(name), inputs(std::move(inputs)), outputs(std::move(outputs)) {}

  OrtStatusPtr CreateKernelV2(const OrtApi&, const OrtKernelInfo* info, void** kernel) const {
    return status_of(
        [&] { *kernel = new Kernel<Computation>{Computation(Ort::ConstKernelInfo(info))}; });
  }
  const char* GetName() const { return name; }
  size_t GetInputTypeCount() const { return inputs.size(); }
  size_t GetOutputTypeCount() const { return outputs.size(); }
  Type GetInputType(size_t i) const { return inputs[i].type; }
  Type GetOutputType(size_t i) const { return outputs[i].type; }
  auto GetInputCharacteristic(size_t i) const { return inputs[i].characteristic(); }
  auto GetOutputCharacteristic(size_t i) const { return outputs[i].characteristic(); }

  const char* name;
  std::vector<Port> inputs, outputs;
};

struct Domain {
  static constexpr Port f = kGiven<float>, maybe = kOptional<float>, ids = kGiven<int64_t>;

  Domain() {
    for (const OrtCustomOp* each :
         std::initializer_list<const OrtCustomOp*>{&linear, &rank, &floats, &bytes})
      domain.Add(each);
  }

  Operator<Linear> linear{
      "Linear", {f, kGiven<int8_t>, f, maybe, maybe, maybe, maybe, kOptional<bool>}, {f}};
  Operator<Rank> rank{
      "Rank", {f, kGiven<int8_t>, f, maybe, maybe, maybe, ids, ids}, {ids, f, f, f}};
  Operator<FloatAttention> floats{"FloatAttention", {f, f, f, f}, {f}};
  Operator<Int8Attention> bytes{
      "Int8Attention",
      {f, kGiven<uint8_t>, kGiven<int8_t>, f, f, f, maybe, maybe, kOptional<int64_t>},
      {f, kOptional<uint8_t>, kOptional<int8_t>}};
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
    if (instruction_set()) Ort::UnownedSessionOptions(options).Add(operators->domain);
  });
}

int seqport_kernels_version() { return SEQPORT_OPERATORS; }

const char* seqport_kernels_instruction_set() {
  return instruction_set() ? instruction_set()->name : nullptr;
}

void seqport_kernels_use_threads(int count) { use_threads(count); }
