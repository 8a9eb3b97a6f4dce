// flags: -O3
// The host owns the odd elements of a mapped array and the device the even ones.
enum { N = 128 };
static short lane[N];
static float pair[N];

int main(void) {
  int on_device = 0, on_host = 0;
#pragma omp target data map(to: lane) map(from: pair)
  {
    for (int i = 1; i < N; i += 2)
      lane[i] = 3;
#pragma omp target
    for (int i = 0; i < N; i += 2) {
      lane[i] += 5;
      pair[i] = 1;
    }
#pragma omp target map(tofrom: on_device)
    for (int i = 0; i < N; i += 2)
      on_device += lane[i] + (int)pair[i];
    for (int i = 1; i < N; i += 2)
      on_host += lane[i];
  }

  for (int i = 0; i < N; i += 2)
    on_host += (int)pair[i];
  return on_device != 6 * N / 2 || on_host != 4 * N / 2;
}
