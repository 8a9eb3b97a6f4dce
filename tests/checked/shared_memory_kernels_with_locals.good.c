// Under unified shared memory, unordered kernels use local arrays, one input and an atomic counter.
#include <stdlib.h>

#pragma omp requires unified_shared_memory

enum { KERNELS = 8, N = 64 };

__attribute__((noinline)) static int last_prefix(int *work, const int *input) {
  for (int i = 0; i < N; i++)
    work[i] = input[i] + (i ? work[i - 1] : 0);
  return work[N - 1];
}

int main(void) {
  int *input = malloc(N * sizeof *input);
  int result[KERNELS], finished = 0;
  for (int i = 0; i < N; i++)
    input[i] = 2;

  for (int k = 0; k < KERNELS; k++) {
#pragma omp target map(tofrom: finished, result) device(k % 2) nowait
    {
      int work[N];
      result[k] = k + last_prefix(work, input);
#pragma omp atomic
      finished++;
    }
  }
  int work[N];
  int expected = last_prefix(work, input);
#pragma omp taskwait

  int wrong = finished != KERNELS;
  for (int k = 0; k < KERNELS; k++)
    wrong += result[k] != k + expected;
  free(input);
  return wrong != 0;
}
