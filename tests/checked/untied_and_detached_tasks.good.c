// An untied task waits for its kernel; a detached task completes when a later task has the data.
#include <omp.h>

enum { N = 50 };
static int v[N];

int main(void) {
  int wrong = 0;
#pragma omp parallel num_threads(3)
#pragma omp single
  {
    omp_event_handle_t ready;
#pragma omp task detach(ready) depend(out: v)
    {
    }
#pragma omp task untied firstprivate(ready)
    {
#pragma omp target map(from: v) nowait
      for (int i = 0; i < N; i++)
        v[i] = i + 1;
#pragma omp taskyield
#pragma omp taskwait
      v[0] += 100;
      omp_fulfill_event(ready);
    }
#pragma omp task depend(in: v) shared(wrong)
    for (int i = 0; i < N; i++)
      wrong += v[i] != (i ? i + 1 : 101);
  }
  return wrong != 0;
}
