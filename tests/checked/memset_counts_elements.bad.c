// expect: uninitialized-read
// Clears a device block of counters, then counts into it.
#include <omp.h>

enum { N = 32 };

int main(void) {
  int dev = omp_get_default_device();
  int *count = omp_target_alloc(N * sizeof *count, dev);
  if (!count)
    return 2;
  omp_target_memset(count, 0, N, dev);

  int last;
#pragma omp target is_device_ptr(count) map(from: last)
  {
    for (int i = 0; i < 3 * N; i++)
      count[i % N]++; // <- here
    last = count[N - 1];
  }

  omp_target_free(count, dev);
  return last != 3;
}
