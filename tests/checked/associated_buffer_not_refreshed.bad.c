// expect: stale-on-device
// Backs a host array with its own device block, and changes the array after uploading it.
#include <omp.h>

enum { N = 40 };

int main(void) {
  int dev = omp_get_default_device();
  long level[N];
  for (int i = 0; i < N; i++)
    level[i] = 1;
  void *block = omp_target_alloc(sizeof level, dev);
  if (!block || omp_target_associate_ptr(level, block, sizeof level, 0, dev))
    return 2;
#pragma omp target update to(level)

  for (int i = 0; i < N; i++)
    level[i] = 5;

  long sum = 0;
#pragma omp target map(to: level) map(tofrom: sum)
  for (int i = 0; i < N; i++)
    sum += level[i]; // <- here

  omp_target_disassociate_ptr(level, dev);
  omp_target_free(block, dev);
  return sum != 5 * N;
}
