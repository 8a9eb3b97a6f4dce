// expect: device-memory-on-host
// flags: -O0
// The fault is in a system header, and the report names its caller.
#include <numeric>
#include <omp.h>

int main() {
  int *block = static_cast<int *>(omp_target_alloc(400, 0));
  return std::accumulate(block, block + 100, 0); // <- here
}
