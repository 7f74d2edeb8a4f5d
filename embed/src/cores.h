// Counting the cores that this process may use. runtime/settings.py does the same.
#pragma once

#include <filesystem>
#include <optional>

namespace seqport {

struct Cgroups {
  std::filesystem::path root = "/sys/fs/cgroup";
  std::filesystem::path membership = "/proc/self/cgroup";
};

// The tightest CPU quota of the process's cgroups and their ancestors, rounded up to whole cores.
std::optional<int> cpu_quota(const Cgroups& cgroups);

// ONNX Runtime counts the machine's cores, whatever affinity and a quota allow.
int available_cores(const Cgroups& cgroups = {});

}  // namespace seqport
