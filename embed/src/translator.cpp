#include "translator.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "cores.h"
#include "pattern.h"
#include "selftest.h"
#include "seqport_kernels.h"
#include "text.h"

namespace seqport {
namespace {

constexpr size_t kUsualQueue = 1024;

std::string kernels_setting() {
  const char* value = std::getenv("SEQPORT_KERNELS");
  return value ? value : "";
}

}  // namespace

struct Translator::Threads {
  explicit Threads(const Translator& owner)
      : scheduler(*owner.graphs_, owner.manifest, owner.limits_,
                  [&owner](size_t sentences) {
                    owner.log(owner.device + " ran out of memory with " +
                              std::to_string(sentences) + " sentence(s)");
                  }),
        dispatcher(std::max<size_t>(2, owner.limits_.threads / 8),
                   owner.options_.max_queue ? owner.options_.max_queue : kUsualQueue) {}

  const pid_t process = getpid();
  Scheduler scheduler;
  Dispatcher dispatcher;
};

Translator::Translator(const std::filesystem::path& bundle, const seqport_open_options& options)
    : manifest(bundle, !options.skip_checksums), codec(manifest), options_(options) {
  const auto [least, most] = std::minmax({options.threads, options.workers});
  require(least >= 0 && most <= 1024 && options.batch_size >= 0, SEQPORT_INVALID_ARGUMENT,
          "threads and workers must be from 0 to 1024, and batch_size at least 0");
  const int threads = options.threads ? options.threads : available_cores();
  limits_.threads = threads;
  limits_.workers = options.workers ? std::min(options.workers, threads) : threads;
  limits_.batch_size = options.batch_size;
  open_graphs(options.device ? options.device : "auto");
  this->threads();
}

// The last callbacks may still call the translator, so they run before anything is destroyed.
Translator::~Translator() {
  if (threads_->process == getpid())
    threads_->dispatcher.close();
  else
    (void)threads_.release();
}

void Translator::open_graphs(const std::string& asked) {
  require(Pattern(R"(^(auto|cpu|cuda(:[0-9]{1,4})?)\z)").find(as_valid_utf8(asked)).has_value(),
          SEQPORT_INVALID_ARGUMENT, "the device is auto, cpu, cuda or cuda:N");
  std::string reason;
  if (asked == "auto" && manifest.precision == "int8") {
    reason = "int8 runs on the CPU only";
  } else if (asked != "cpu") {
    const int gpu = asked.size() > 4 ? std::stoi(asked.substr(5)) : 0;
    try {
      open_on(gpu);
      return log("device: " + device);
    } catch (const Error& error) {
      if (asked != "auto" || error.status == SEQPORT_BAD_BUNDLE) throw;
      reason = {error.what(), std::strcspn(error.what(), ";\n")};
      if (error.status == SEQPORT_CHECK_FAILED) fallback = reason;
    }
  }
  open_on(std::nullopt);
  log("device: cpu" + (reason.empty() ? "" : " (" + reason + ")"));
  const bool is_named = !kernels_setting().empty() && kernels_setting() != "off";
  if (is_named && manifest.precision == "int8" && manifest.operators &&
      !seqport_kernels_instruction_set()) {
    log("SEQPORT_KERNELS names no instruction set that this processor has; the kernels are not "
        "used");
  }
}

// If the kernels fail the self-test, stock operators are tried.
void Translator::open_on(std::optional<int> gpu) {
  device = gpu ? "cuda:" + std::to_string(*gpu) : "cpu";
  try {
    open_and_test(gpu, /*allow_kernels=*/kernels_setting() != "off");
  } catch (const Error& error) {
    if (!graphs_ || !graphs_->platform.kernels) throw;
    open_and_test(gpu, /*allow_kernels=*/false);
    fallback = "with the kernels, " + std::string(error.what());
    log("the kernels are wrong here (" + std::string(error.what()) + "); using stock operators");
  }
}

void Translator::open_and_test(std::optional<int> gpu, bool allow_kernels) {
  threads_.reset();
  graphs_.reset();  // first, or the weights would be held twice
  graphs_ =
      std::make_unique<Graphs>(manifest, gpu, allow_kernels, limits_.threads, limits_.workers);
  if (const auto& reason = graphs_->kernels_failure; !reason.empty())
    log("the CUDA kernels do not load (" + reason + "); using stock operators");
  const Platform& here = graphs_->platform;
  const auto& verified = manifest.platforms;
  if (here.hardware.empty() || !std::count(verified.begin(), verified.end(), here))
    self_test_at_open(*this);
}

// A forked child has none of its parent's threads, so it starts its own.
Translator::Threads& Translator::threads() const {
  const std::lock_guard lock(starting_);
  if (threads_ && threads_->process != getpid()) (void)threads_.release();
  if (!threads_) {
    threads_ = blaming("cannot start the threads", SEQPORT_UNAVAILABLE,
                       [&] { return std::make_unique<Threads>(*this); });
  }
  return *threads_;
}

seqport_results Translator::translate(Call call, std::vector<Input> inputs) const {
  return Job(codec, threads().scheduler, std::move(call), std::move(inputs),
             std::make_shared<Doorbell>())
      .run();
}

void Translator::submit(Call call, std::vector<Input> inputs, Dispatcher::Callback callback) const {
  Threads& own = threads();
  own.dispatcher.submit(std::make_unique<Job>(codec, own.scheduler, std::move(call),
                                              std::move(inputs), own.dispatcher.bell),
                        std::move(callback));
}

void Translator::log(const std::string& line) const {
  if (options_.log) options_.log(options_.log_context, line.c_str());
}

}  // namespace seqport
