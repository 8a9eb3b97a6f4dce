// A dependence object orders an asynchronous upload, a kernel and an asynchronous download.
#include <omp.h>

enum { N = 100 };

int main(void) {
  int dev = omp_get_default_device(), host = omp_get_initial_device();
  int v[N];
  for (int i = 0; i < N; i++)
    v[i] = i;
  int *block = omp_target_alloc(sizeof v, dev);

  omp_depend_t order;
#pragma omp depobj(order) depend(inout: v)
  int wrong = omp_target_memcpy_async(block, v, sizeof v, 0, 0, dev, host, 1, &order);
#pragma omp target is_device_ptr(block) nowait depend(depobj: order)
  for (int i = 0; i < N; i++)
    block[i] *= 3;
  wrong += omp_target_memcpy_async(v, block, sizeof v, 0, 0, host, dev, 1, &order);
#pragma omp taskwait depend(in: v)

  for (int i = 0; i < N; i++)
    wrong += v[i] != 3 * i;
#pragma omp depobj(order) destroy
  omp_target_free(block, dev);
  return wrong != 0;
}
