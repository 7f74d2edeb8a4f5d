// Given the cgroups' root and a membership file, prints the quota (0 for none) and the cores.
#include "cores.h"

#include <iostream>

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const seqport::Cgroups cgroups{arguments[1], arguments[2]};
  std::cout << seqport::cpu_quota(cgroups).value_or(0) << ' ' << seqport::available_cores(cgroups);
}
