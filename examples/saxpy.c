// A correct offload program: y = 2x + y on the device.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  enum { N = 1000000 };
  float *x = malloc(N * sizeof *x), *y = malloc(N * sizeof *y);
  for (int i = 0; i < N; i++)
    x[i] = i, y[i] = 1;

#pragma omp target teams distribute parallel for map(to: x[0:N]) map(tofrom: y[0:N])
  for (int i = 0; i < N; i++)
    y[i] += 2 * x[i];

  printf("y[%d] = %.0f, computed on device %d of %d\n", N - 1, y[N - 1], omp_get_default_device(),
         omp_get_num_devices());
  free(x);
  free(y);
}
