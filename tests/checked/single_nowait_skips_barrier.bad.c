// expect: unsynchronized-access
// One thread starts a deferred kernel; after a pause, the other threads read its result.
#include <unistd.h>

enum { N = 90 };
static int table[N];

int main(void) {
  int wrong = 0;
#pragma omp parallel num_threads(2) reduction(+: wrong)
  {
    int launched = 0;
#pragma omp single nowait
    {
      launched = 1;
#pragma omp target map(from: table) nowait
      for (int i = 0; i < N; i++)
        table[i] = 3 * i + 1;
    }

    if (!launched) {
      usleep(100000);
      for (int i = 0; i < N; i++)
        wrong += table[i] != 3 * i + 1; // <- here
    }
  }
  return wrong != 0;
}
