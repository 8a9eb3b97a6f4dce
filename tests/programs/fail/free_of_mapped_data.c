// expect: invalid-free
// The device copy of mapped data is the runtime's to free.
#include <omp.h>

int main(void) {
  int a[4] = {0};
#pragma omp target data map(a)
  omp_target_free(omp_get_mapped_ptr(a, 0), 0); // <- here
}
