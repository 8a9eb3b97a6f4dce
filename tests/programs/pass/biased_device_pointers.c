// The device base of a section lies before its block, possibly inside another one. A routine's
// offset leads back to the right block.
#include "check.h"

int main(void) {
  enum { N = 1 << 18 };
  int *a = calloc(6 * N, sizeof(int)), *b = calloc(6 * N, sizeof(int)), seen;
  for (size_t first = N; first <= 5 * N; first += N / 2) {
    b[first] = first;
#pragma omp target data map(to: a[first:N])
#pragma omp target data map(to: b[first:N]) use_device_ptr(b)
    CHECK(omp_target_memcpy(&seen, b, sizeof seen, 0, first * sizeof(int), HOST, 0) == 0);
    CHECK(seen == first);
  }
}
