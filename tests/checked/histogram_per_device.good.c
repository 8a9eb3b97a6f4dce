// Each device counts into its own copy of one array, and the host adds them one at a time.
enum { N = 400, BINS = 8, DEVICES = 2 };

int main(void) {
  int partial[BINS] = {0}, total[BINS] = {0};
  for (int dev = 0; dev < DEVICES; dev++) {
#pragma omp target enter data map(to: partial) device(dev)
  }

  for (int round = 0; round < 2; round++)
    for (int dev = 0; dev < DEVICES; dev++) {
#pragma omp target device(dev)
      for (int i = 0; i < N * (dev + 1); i++)
        partial[i % BINS]++;
    }

  for (int dev = 0; dev < DEVICES; dev++) {
#pragma omp target exit data map(from: partial) device(dev)
    for (int b = 0; b < BINS; b++)
      total[b] += partial[b];
  }

  int wrong = 0;
  for (int b = 0; b < BINS; b++)
    wrong += total[b] != 2 * 3 * N / BINS;
  return wrong != 0;
}
