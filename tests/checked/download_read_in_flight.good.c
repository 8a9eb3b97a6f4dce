// Downloads a device block asynchronously and reads the destination.
#include <omp.h>

enum { N = 300 };
static int result[N];

int main(void) {
  int dev = omp_get_default_device();
  int *block = omp_target_alloc(sizeof result, dev);
#pragma omp target is_device_ptr(block)
  for (int i = 0; i < N; i++)
    block[i] = i + 9;

  if (omp_target_memcpy_async(result, block, sizeof result, 0, 0, omp_get_initial_device(), dev,
                              0, NULL))
    return 2;
#pragma omp taskwait

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += result[i] != i + 9;

#pragma omp taskwait
  omp_target_free(block, dev);
  return wrong != 0;
}
