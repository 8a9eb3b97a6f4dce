// expect: wrong-device
// A block is freed with another device's number.
#include <omp.h>

int main(void) {
  void *block = omp_target_alloc(64, 1);
  omp_target_free(block, 0); // <- here
}
