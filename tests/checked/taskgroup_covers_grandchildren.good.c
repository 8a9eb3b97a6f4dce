// A taskgroup, and the one implied by a taskloop, wait for kernels that their tasks started.
enum { PARTS = 4, N = 32 };
static int v[PARTS * N];

static void start_adding(int *part, int amount) {
#pragma omp target map(tofrom: part[0:N]) nowait
  for (int i = 0; i < N; i++)
    part[i] += amount;
}

int main(void) {
  int wrong = 0;
#pragma omp parallel num_threads(3)
#pragma omp single
  {
#pragma omp taskgroup
    for (int p = 0; p < PARTS; p++) {
#pragma omp task
#pragma omp task
      start_adding(v + p * N, 1);
    }
    for (int i = 0; i < PARTS * N; i++)
      wrong += v[i]++ != 1;

#pragma omp taskloop grainsize(1)
    for (int p = 0; p < PARTS; p++)
      start_adding(v + p * N, 5);
    for (int i = 0; i < PARTS * N; i++)
      wrong += v[i] != 7;
  }
  return wrong != 0;
}
