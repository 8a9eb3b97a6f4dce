// expect: unsynchronized-access
// Frees a kernel's device workspace after a pause.
#include <omp.h>
#include <unistd.h>

enum { N = 70 };

int main(void) {
  int dev = omp_get_default_device();
  int *work = omp_target_alloc(N * sizeof *work, dev);

  int last = 0;
#pragma omp target is_device_ptr(work) map(from: last) nowait
  {
    work[0] = 1;
    for (int i = 1; i < N; i++)
      work[i] = work[i - 1] + 2;
    last = work[N - 1];
  }
  usleep(100000);

  omp_target_free(work, dev); // <- here
#pragma omp taskwait
  return last != 2 * N - 1;
}
