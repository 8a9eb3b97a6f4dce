// A deferred kernel uses its copy of the input as scratch space. Meanwhile the
// host reads its own.
enum { N = 50 };

int main(void) {
  int value[N], on_device = 0, on_host = 0;
  for (int i = 0; i < N; i++)
    value[i] = i + 1;

#pragma omp target map(to: value) map(from: on_device) nowait
  {
    for (int i = 1; i < N; i++)
      value[i] += value[i - 1];
    on_device = value[N - 1];
  }
  for (int i = 0; i < N; i++)
    on_host += value[i];
#pragma omp taskwait
  return on_host != on_device;
}
