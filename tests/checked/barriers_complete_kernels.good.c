// Explicit and implicit barriers, and the end of a parallel region, complete deferred kernels.
#include <omp.h>

enum { THREADS = 3, N = 40 };
static int row[THREADS][N];

static void start_increment(int *v) {
#pragma omp target map(tofrom: v[0:N]) nowait
  for (int i = 0; i < N; i++)
    v[i]++;
}

int main(void) {
  int wrong = 0;
#pragma omp parallel num_threads(THREADS) reduction(+: wrong)
  {
    int me = omp_get_thread_num(), next = (me + 1) % omp_get_num_threads();
    start_increment(row[me]);
#pragma omp barrier
    wrong += row[next][0] != 1;
#pragma omp barrier
#pragma omp for
    for (int r = 0; r < THREADS; r++)
      start_increment(row[r]);
    wrong += row[next][N - 1] != 2;
    start_increment(row[next]);
  }

  for (int i = 0; i < N; i++)
    wrong += row[0][i] != 3;
  return wrong != 0;
}
