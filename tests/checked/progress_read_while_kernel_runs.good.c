// The host fetches a running kernel's progress, and looks at it again once the
// kernel has moved on.
#include <omp.h>
#include <unistd.h>

int main(void) {
  int progress = 0, go = 0, seen;
#pragma omp target data map(to: progress, go)
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 0) {
#pragma omp target map(alloc: progress, go)
    {
      __atomic_store_n(&progress, 1, __ATOMIC_RELEASE);
      while (!__atomic_load_n(&go, __ATOMIC_ACQUIRE))
        ;
      __atomic_store_n(&progress, 2, __ATOMIC_RELEASE);
    }
  } else {
    while (!progress) {
#pragma omp target update from(progress)
    }
    go = 1;
#pragma omp target update to(go)
    usleep(50000);
    seen = progress;
  }
  return seen != 1;
}
