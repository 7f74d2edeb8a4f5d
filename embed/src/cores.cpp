#include "cores.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace seqport {
namespace {

namespace fs = std::filesystem;

// A container may see its own cgroup at the top of a mount, under any name in `membership`.
std::vector<fs::path> cgroup_folders(const Cgroups& cgroups) {
  std::vector<fs::path> folders = {cgroups.root, cgroups.root / "cpu"};
  std::ifstream lines(cgroups.membership);  // such as "4:cpu,cpuacct:/a/b", or "0::/a/b" in v2
  for (std::string id, controllers, group; std::getline(lines, id, ':') &&
                                           std::getline(lines, controllers, ':') &&
                                           std::getline(lines, group);) {
    std::vector<fs::path> mounts;
    if (controllers.empty()) mounts = {cgroups.root};
    if (("," + controllers + ",").find(",cpu,") != std::string::npos)
      mounts = {cgroups.root / "cpu", cgroups.root / controllers};
    for (fs::path folder : mounts) {
      folders.push_back(folder);
      for (const auto& name : fs::path(group).relative_path()) folders.push_back(folder /= name);
    }
  }
  return folders;
}

// No limit is written as "max" in cgroup v2, and as -1 in v1.
std::optional<int> quota_in(const fs::path& folder) {
  double quota = 0, period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<double>(std::ceil(quota / period), INT_MAX));
}

}  // namespace

std::optional<int> cpu_quota(const Cgroups& cgroups) {
  std::optional<int> tightest;
  for (const auto& folder : cgroup_folders(cgroups)) {
    if (const auto quota = quota_in(folder))
      tightest = std::min(*quota, tightest.value_or(INT_MAX));
  }
  return tightest;
}

int available_cores(const Cgroups& cgroups) {
  int cores = std::max(1u, std::thread::hardware_concurrency());
#ifdef __linux__
  if (cpu_set_t allowed; !sched_getaffinity(0, sizeof allowed, &allowed))
    cores = CPU_COUNT(&allowed);
#endif
  return std::min(cores, cpu_quota(cgroups).value_or(cores));
}

}  // namespace seqport
