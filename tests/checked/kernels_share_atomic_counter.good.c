// Unordered kernels update and read resident counters, always atomically.
enum { KERNELS = 5, N = 100 };

int main(void) {
  int count = 0, seen[KERNELS];
  double weight = 0;
#pragma omp target data map(tofrom: count, weight)
  {
    for (int k = 0; k < KERNELS; k++) {
#pragma omp target map(alloc: count, weight) map(from: seen[k:1]) nowait
      {
        for (int i = 0; i < N; i++) {
#pragma omp atomic
          count++;
#pragma omp atomic
          weight += 0.5;
        }
#pragma omp atomic read
        seen[k] = count;
      }
    }
#pragma omp taskwait
  }

  int wrong = count != KERNELS * N || weight != KERNELS * N / 2;
  for (int k = 0; k < KERNELS; k++)
    wrong += seen[k] < N;
  return wrong != 0;
}
