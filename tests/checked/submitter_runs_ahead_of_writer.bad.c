// expect: unsynchronized-access
// One thread is slow to fill the input of a kernel that the other one starts.
#include <omp.h>
#include <unistd.h>

enum { N = 40 };
static int level[N], sum;

int main(void) {
#pragma omp parallel num_threads(2)
  {
    if (omp_get_thread_num() == 1) {
      usleep(100000);
      for (int i = 0; i < N; i++)
        level[i] = 1;
    }
    if (omp_get_thread_num() == 0) {
#pragma omp target map(to: level) map(tofrom: sum) nowait // <- here
      for (int i = 0; i < N; i++)
        sum += level[i];
    }
  }
  return sum != N;
}
