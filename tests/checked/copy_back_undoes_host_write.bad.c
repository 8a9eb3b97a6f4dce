// expect: stale-on-host
// The host sets a boundary value inside a data region that copies all back.
enum { N = 40 };

int main(void) {
  int heat[N] = {0};
#pragma omp target data map(tofrom: heat)
  {
#pragma omp target
    for (int i = 1; i < N; i++)
      heat[i] = i;
    heat[0] = 100;
  }
  return heat[0] != 100; // <- here
}
