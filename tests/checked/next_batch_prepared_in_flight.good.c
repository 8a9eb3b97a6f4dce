// The host refills its own copy while a deferred kernel still works on the
// device's, and writes out the last result while the next one is computed.
enum { N = 96, STEPS = 4 };

struct sample {
  int value, weight;
};

int main(void) {
  struct sample batch[N];
  struct sample result[N] = {0};
  long total = 0;
  for (int i = 0; i < N; i++)
    batch[i] = (struct sample){1, 1};

#pragma omp target data map(alloc: batch, result)
  for (int step = 1; step <= STEPS; step++) {
#pragma omp target update to(batch)
#pragma omp target nowait
    for (int i = 0; i < N; i++) {
      result[i] = batch[i];
      result[i].weight = batch[i].value;
    }
    for (int i = 0; i < N; i++) {
      total += result[i].value;
      batch[i].value = step + 1;
    }
#pragma omp taskwait
#pragma omp target update from(result)
  }
  return total != N * (1 + 2 + 3) || result[0].value != STEPS;
}
