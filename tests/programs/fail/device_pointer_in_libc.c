// expect: device-memory-on-host
// The host hands a device address to the C library.
#include <stdio.h>

int main(void) {
  char text[8] = "hello", *p = text;
#pragma omp target data map(to: p[0:8]) use_device_ptr(p)
  printf("%s, world\n", p); // <- here
}
