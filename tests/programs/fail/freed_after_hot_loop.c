// expect: use-after-free
// A hot loop uses up the guard budget, but not that of the code after it.
#include <omp.h>

int main(void) {
  for (int i = 0; i < 50000; i++)
    omp_target_free(omp_target_alloc(16, 0), 0);
  int *block = omp_target_alloc(16, 0), result;
  omp_target_free(block, 0);
#pragma omp target is_device_ptr(block) map(from: result)
  result = block[1]; // <- here
  return result;
}
