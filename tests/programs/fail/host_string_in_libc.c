// expect: host-memory-on-device
// The fault is inside the C library, on behalf of the kernel.
#include <stdio.h>

int main(int count, char **arguments) {
  const char *name = arguments[count - 1];
#pragma omp target
  {
    printf("running %s on the device\n", name); // <- here
    printf("done\n");
  }
}
