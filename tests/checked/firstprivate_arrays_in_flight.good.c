// Unordered kernels each write their own copy of an array, while the host changes a captured scalar.
enum { KERNELS = 12, N = 300 };
static int sum[KERNELS];

int main(void) {
  int few[3] = {1, 1, 1}, many[N];
  for (int i = 0; i < N; i++)
    many[i] = 2;

  for (int k = 0; k < KERNELS; k++) {
#pragma omp target firstprivate(few, many, k) map(tofrom: sum[k:1]) nowait
    for (int i = 0; i < N; i++) {
      many[i] += k * few[i % 3];
      sum[k] += many[i];
    }
  }
  int wrong = many[0] != 2;
#pragma omp taskwait

  for (int k = 0; k < KERNELS; k++)
    wrong += sum[k] != (2 + k) * N;
  return wrong != 0;
}
