#include "graphs.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "cuda.h"
#include "error.h"
#include "seqport_kernels.h"

namespace seqport {
namespace {

// ONNX Runtime reads this as it loads, which is why we load it ourselves, and later.
[[maybe_unused]] const int telemetry_off = setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/0);

const OrtApiBase* base = nullptr;

// A link, or in a package the file itself. ONNX Runtime finds its providers beside its real path.
std::string runtime_beside_this_library() {
  Dl_info own;
  std::error_code ignored;
  if (!dladdr(&telemetry_off, &own)) return "";
  const auto folder = std::filesystem::canonical(own.dli_fname, ignored).parent_path();
  return std::filesystem::weakly_canonical(folder / "seqport/libonnxruntime.so.1", ignored);
}

// Found as the library loads, since its own path may be relative to a folder that the host leaves.
const std::string usual_runtime = runtime_beside_this_library();

Ort::Env* start_runtime() {
  const char* chosen = std::getenv("SEQPORT_ONNXRUNTIME");
  void* library = dlopen(chosen ? chosen : usual_runtime.c_str(), RTLD_NOW);
  if (!library && !chosen) library = dlopen("libonnxruntime.so.1", RTLD_NOW);
  void* entry = library ? dlsym(library, "OrtGetApiBase") : nullptr;
  require(entry, SEQPORT_UNAVAILABLE,
          "cannot load ONNX Runtime; set SEQPORT_ONNXRUNTIME to its library's path");
  base = reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  int major = 0, minor = 0;
  std::sscanf(base->GetVersionString(), "%d.%d", &major, &minor);
  const int oldest = std::max(25, ORT_API_VERSION);
  require(major > 1 || minor >= oldest, SEQPORT_UNAVAILABLE,
          "ONNX Runtime 1." + std::to_string(oldest) + " or later is needed");
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  return new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "seqport");
}

// Never destroyed, since a translator may be closed by another library's destructor.
Ort::Env& runtime() {
  static Ort::Env* const environment = start_runtime();
  return *environment;
}

Ort::Session create(const Manifest& manifest, const std::string& name,
                    const Ort::SessionOptions& shared) {
  auto options = shared.Clone();
  const auto weights = manifest.files.find("weights.bin");
  if (weights != manifest.files.end()) {
    const auto bytes = weights->second.bytes();
    options.AddExternalInitializersFromFilesInMemory(
        {weights->first}, {const_cast<char*>(bytes.data())}, {bytes.size()});
    // An older ONNX Runtime ignores this entry, and copies the weights that it needs.
    options.AddConfigEntry("session.use_external_initializer_file_buffers_directly", "1");
  }
  const auto graph = manifest.read(name);
  Ort::Session session(runtime(), graph.data(), graph.size(), options);
  for (const auto& [_, file] : manifest.files) file.page_out();  // most weights were packed
  return session;
}

Ort::Session open(const Manifest& manifest, const std::string& name,
                  const Ort::SessionOptions& options) {
  return blaming(manifest.path(name), SEQPORT_BAD_BUNDLE,
                 [&] { return create(manifest, name, options); });
}

Ort::SessionOptions with_threads(int threads) {
  Ort::SessionOptions options;
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL)
      .SetIntraOpNumThreads(threads)
      .DisableMemPattern();
  options.AddConfigEntry("session.intra_op.spin_duration_us", "500");
  return options;
}

bool saturates(const Manifest& manifest) {
  const char* name = "saturates";
  auto probe = open(manifest, "saturation.onnx", with_threads(1));
  return *probe.Run({}, nullptr, nullptr, 0, &name, 1)[0].GetTensorData<bool>();
}

bool has_kernels(const Manifest& manifest, const char* precision) {
  return manifest.precision == precision && manifest.operators &&
         *manifest.operators <= SEQPORT_OPERATORS;
}

size_t bytes_of(Type type) {
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) return 4;
  return type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16 ? 2 : 1;
}

Type type_of(const Ort::Value& state) { return state.GetTensorTypeAndShapeInfo().GetElementType(); }

}  // namespace

Graphs::Graphs(const Manifest& manifest, std::optional<int> gpu, bool allow_kernels, int threads,
               int workers)
    : on_gpu(gpu),
      is_fused(allow_kernels && has_kernels(manifest, "int8") &&
               seqport_kernels_instruction_set()) {
  runtime();
  platform.onnxruntime = base->GetVersionString();
  platform.device = gpu ? "cuda" : "cpu";
  // Each worker computes too, as one of the pool. The kernels bring their own threads, but leave
  // the pool the careful form's fp32.
  const int pool = !is_fused ? threads - workers + 1 : manifest.is_careful ? threads : 1;
  auto options = with_threads(gpu ? 1 : pool);
  host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  if (gpu) {
    require(manifest.precision != "int8", SEQPORT_UNAVAILABLE,
            "CUDA lacks an int8 bundle's operators; export with --precision fp16 for a GPU");
    add_cuda(options, *gpu, platform.onnxruntime);
    rearranger_ = blaming("cannot use CUDA", SEQPORT_UNAVAILABLE,
                          [&] { return create(manifest, "rearrange.onnx", options); });
    device = Ort::MemoryInfo("Cuda", OrtArenaAllocator, *gpu, OrtMemTypeDefault);
    allocator_ = Ort::Allocator(rearranger_, device);
    if (allow_kernels && has_kernels(manifest, "fp16")) {
      if (const char* reason = seqport_kernels_load_cuda(*gpu))
        kernels_failure = reason;
      else
        use_kernels(options, "cuda");
    }
  } else if (is_fused) {
    use_kernels(options, seqport_kernels_instruction_set());
    options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  } else if (manifest.files.count("saturation.onnx") && saturates(manifest)) {
    options.AddConfigEntry("session.x64quantprecision", "1");
  }
  decoder = open(manifest, "decoder.onnx", options);  // the larger first, for a lower peak
  encoder = open(manifest, "encoder.onnx", options);
  read_signature(manifest);
  platform.hardware = gpu ? gpu_name(*gpu) : instruction_sets();
}

void Graphs::use_kernels(Ort::SessionOptions& options, const std::string& instruction_set) {
  Ort::ThrowOnError(RegisterCustomOps(options, base));
  platform.kernels = instruction_set + " " + seqport_kernels_build();
}

void Graphs::read_signature(const Manifest& manifest) {
  for (const auto& name : encoder.GetOutputNames()) {
    const auto info = encoder.GetOutputTypeInfo(types.size());
    types.push_back(info.GetTensorTypeAndShapeInfo().GetElementType());
    memory_names.push_back(name);
    cache_names.push_back("cache" + name.substr(name.find('_')));
  }
  const auto memory = encoder.GetOutputTypeInfo(0), logits = decoder.GetOutputTypeInfo(0);
  shape_ = memory.GetTensorTypeAndShapeInfo().GetShape();
  const Ids scored = logits.GetTensorTypeAndShapeInfo().GetShape();
  const bool has_logits = decoder.GetOutputNames()[0] == "logits";
  require(!types.empty() && shape_.size() >= 3 && scored.size() == 2 &&
              (!has_logits || scored[1] == manifest.target.size),
          SEQPORT_BAD_BUNDLE, manifest.folder.string() + ": its graphs do not fit its manifest");
  for (size_t axis = 1; axis + 2 < shape_.size(); ++axis) lanes *= shape_[axis];
  width = shape_.back();
  slot_bytes = width * bytes_of(types[0]);
}

Ids Graphs::state_shape(int64_t rows, int64_t length) const {
  Ids shape = shape_;
  shape.front() = rows;
  shape.end()[-2] = length;
  return shape;
}

Ort::Value Graphs::allocate(Type type, int64_t rows, int64_t length) {
  const Ids shape = state_shape(rows, length);
  Ort::AllocatorWithDefaultOptions on_host;
  return Ort::Value::CreateTensor(on_gpu ? static_cast<OrtAllocator*>(allocator_) : on_host,
                                  shape.data(), shape.size(), type);
}

// A NaN would poison attention even where it is masked, so no slot is left unset.
Ort::Value Graphs::zeros(Type type, int64_t rows, int64_t length) {
  if (on_gpu) {
    std::vector<char> zero(slot_bytes);
    auto slot = tensor(*this, zero, state_shape(1, 1), type);
    return gather(slot, Ids(rows * length), rows);
  }
  auto state = allocate(type, rows, length);
  std::memset(state.GetTensorMutableRawData(), 0, rows * lanes * length * slot_bytes);
  return state;
}

Ort::Value Graphs::resized(Ort::Value& state, int64_t rows, int64_t room, int64_t length) {
  const int64_t held = length_of(state);
  if (on_gpu) {
    Ids indices(rows * length);
    for (int64_t i = 0; i < rows * length; ++i)
      indices[i] = i / length * held + std::min(i % length, held - 1);
    return gather(state, indices, rows);
  }
  auto copy = allocate(type_of(state), room, length);
  const int64_t kept = std::min(held, length);
  for (int64_t lane = 0; lane < rows * lanes; ++lane) {
    char* to = copy.GetTensorMutableData<char>() + lane * length * slot_bytes;
    std::memcpy(to, state.GetTensorData<char>() + lane * held * slot_bytes, kept * slot_bytes);
    std::memset(to + kept * slot_bytes, 0, (length - kept) * slot_bytes);
  }
  return copy;
}

Ort::Value Graphs::gather(Ort::Value& state, const Ids& slots, int64_t rows) {
  const auto flat = [&](Ort::Value& value) {
    const size_t bytes = value.GetTensorSizeInBytes();
    const Ids shape{1, int64_t(bytes / slot_bytes), shape_.back()};
    return Ort::Value::CreateTensor(value.GetTensorMemoryInfo(), value.GetTensorMutableRawData(),
                                    bytes, shape.data(), 3, type_of(state));
  };
  Ids indices = slots;
  auto result = allocate(type_of(state), rows, indices.size() / rows);
  Ort::IoBinding binding(rearranger_);
  binding.BindInput("state", flat(state));
  binding.BindInput("indices", tensor(*this, indices, {int64_t(indices.size())}));
  binding.BindOutput("rearranged", flat(result));
  binding.SynchronizeInputs();
  rearranger_.Run({}, binding);
  return result;
}

Ort::Value Graphs::first_rows(Ort::Value& state, int64_t rows) const {
  const Ids shape = state_shape(rows, length_of(state));
  return Ort::Value::CreateTensor(on_gpu ? device : host, state.GetTensorMutableRawData(),
                                  state.GetTensorSizeInBytes(), shape.data(), shape.size(),
                                  type_of(state));
}

}  // namespace seqport
