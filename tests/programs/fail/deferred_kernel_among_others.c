// expect: host-memory-on-device
// One of several concurrent kernels faults, and only it is blamed.
#include <unistd.h>

int main(void) {
  int value = 0, *pointer = &value;
  for (int i = 0; i < 3; i++) {
#pragma omp target nowait
    sleep(20);
  }
#pragma omp target nowait
  {
    usleep(50000);
    *pointer = 1; // <- here
  }
#pragma omp taskwait
}
