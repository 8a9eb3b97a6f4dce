// One thread waits for its kernel and raises a flag; the other polls the flag and reads the result.
#include <omp.h>
#include <sched.h>

enum { N = 60 };
static int v[N];

int main(void) {
  int ready = 0, wrong = 0;
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 0) {
#pragma omp target map(from: v) nowait
    for (int i = 0; i < N; i++)
      v[i] = i + 1;
#pragma omp taskwait
#pragma omp atomic write release
    ready = 1;
  } else {
    for (int seen = 0; !seen; sched_yield()) {
#pragma omp atomic read acquire
      seen = ready;
    }
    for (int i = 0; i < N; i++)
      wrong += v[i] != i + 1;
  }
  return wrong != 0;
}
