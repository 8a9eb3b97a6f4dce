// Inner teams start kernels; each outer thread reads the results once its inner region has ended.
#include <omp.h>

enum { N = 25 };
static int cell[2][2][N];

int main(void) {
  // libomp aborts if its first deferred kernel starts inside a nested region.
#pragma omp target map(tofrom: cell) nowait
  cell[0][0][0] = 1;
#pragma omp taskwait

  omp_set_max_active_levels(2);
  int wrong = 0;
#pragma omp parallel for num_threads(2) reduction(+: wrong)
  for (int outer = 0; outer < 2; outer++) {
    for (int inner = 0; inner < 2; inner++)
      cell[outer][inner][0] = 10;

#pragma omp parallel for num_threads(2)
    for (int inner = 0; inner < 2; inner++) {
      int *v = cell[outer][inner];
#pragma omp target map(tofrom: v[0:N]) device(outer) nowait
      for (int i = 1; i < N; i++)
        v[i] = v[i - 1] + 1;
    }

    for (int inner = 0; inner < 2; inner++)
      wrong += cell[outer][inner][N - 1] != N + 9;
  }
  return wrong != 0 || cell[1][1][1] != 11;
}
