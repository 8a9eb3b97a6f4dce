// Unordered kernels on both devices, and the host, read one input at the same time.
enum { N = 100, KERNELS = 6 };
static int input[N];
static long sum[KERNELS];

int main(void) {
  for (int i = 0; i < N; i++)
    input[i] = i + 1;

  // Whichever kernel comes first on a device copies the input; the others may find it present.
  for (int k = 0; k < KERNELS; k++) {
#pragma omp target map(to: input) map(tofrom: sum[k:1]) device(k % 2) nowait
    for (int i = 0; i < N; i++)
      sum[k] += k * input[i];
  }
  long expected = 0;
  for (int i = 0; i < N; i++)
    expected += input[i];
#pragma omp taskwait

  int wrong = 0;
  for (int k = 0; k < KERNELS; k++)
    wrong += sum[k] != k * expected;
  return wrong != 0;
}
