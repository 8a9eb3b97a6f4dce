// expect: use-after-free
// A block is freed while it is still the device copy of an array.
#include <omp.h>

int main(void) {
  int a[4] = {0}, *block = omp_target_alloc(sizeof a, 0);
  omp_target_associate_ptr(a, block, sizeof a, 0, 0);
  omp_target_free(block, 0);
#pragma omp target update to(a) // <- here
}
