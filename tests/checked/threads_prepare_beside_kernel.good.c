// One thread runs a kernel on the device's copy while another refills the
// host's and reads the last result. A barrier separates the steps.
#include <omp.h>
#include <unistd.h>

enum { N = 80, STEPS = 4 };
static int batch[N], result[N];

int main(void) {
  long total = 0;
#pragma omp target data map(to: batch, result)
#pragma omp parallel num_threads(2)
  for (int step = 1; step <= STEPS; step++) {
    // Each takes its turn to be late.
    usleep((step + omp_get_thread_num()) % 2 * 30000);
    if (omp_get_thread_num() == 0) {
#pragma omp target
      for (int i = 0; i < N; i++)
        result[i] = batch[i] + 1;
    }
    if (omp_get_thread_num() == omp_get_num_threads() - 1)
      for (int i = 0; i < N; i++) {
        total += result[i];
        batch[i] = step;
      }
#pragma omp barrier
#pragma omp single
    {
#pragma omp target update to(batch) from(result)
    }
  }
  return total != N * (0 + 1 + 2 + 3);
}
