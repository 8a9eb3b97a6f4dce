// One thread is slow to start a kernel, whose results the other one checks.
#include <omp.h>
#include <unistd.h>

enum { N = 40 };
static int level[N];

int main(void) {
  int wrong = 0;
#pragma omp parallel num_threads(2) reduction(+: wrong)
  {
    if (omp_get_thread_num() == 0) {
      usleep(50000);
#pragma omp target map(from: level) nowait
      for (int i = 0; i < N; i++)
        level[i] = i + 1;
    }
#pragma omp barrier
    if (omp_get_thread_num() == 1)
      for (int i = 0; i < N; i++)
        wrong += level[i] != i + 1;
  }
  return wrong != 0;
}
