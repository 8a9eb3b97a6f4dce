// Each device works on its own copy of one array, and the host checks them in
// turn. The first device happens to change nothing.
#include <omp.h>

enum { N = 64 };

int main(void) {
  int a[N], wrong = 0, devices = omp_get_num_devices();
  for (int i = 0; i < N; i++)
    a[i] = 1;
  for (int d = 0; d < devices; d++) {
#pragma omp target enter data map(to: a) device(d)
#pragma omp target device(d)
    for (int i = 0; i < N; i++)
      a[i] += d;
  }
  for (int d = 0; d < devices; d++) {
#pragma omp target exit data map(from: a) device(d)
    for (int i = 0; i < N; i++)
      wrong += a[i] != 1 + d;
  }
  return wrong != 0;
}
