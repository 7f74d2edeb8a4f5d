// A bundle on one device, and the threads that serve its calls.
#pragma once

#include <memory>
#include <mutex>

#include "codec.h"
#include "dispatcher.h"
#include "graphs.h"

namespace seqport {

class Translator {
 public:
  Translator(const std::filesystem::path& bundle, const seqport_open_options& options);
  ~Translator();

  seqport_results translate(Call call, std::vector<Input> inputs) const;
  void submit(Call call, std::vector<Input> inputs, Dispatcher::Callback callback) const;
  void log(const std::string& line) const;

  const Manifest manifest;
  const Codec codec;
  std::string device;
  std::string fallback;  // how the GPU or the kernels failed the self-test, if they were given up

 private:
  struct Threads;

  void open_graphs(const std::string& asked);
  void open_on(std::optional<int> gpu);
  void open_and_test(std::optional<int> gpu, bool allow_kernels);
  Threads& threads() const;

  const seqport_open_options options_;  // whose `device` is not kept alive
  Scheduler::Limits limits_;
  std::unique_ptr<Graphs> graphs_;
  mutable std::mutex starting_;
  mutable std::unique_ptr<Threads> threads_;
};

}  // namespace seqport
