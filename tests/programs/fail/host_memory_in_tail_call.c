// expect: host-memory-on-device
// flags: -O2
// The kernel's last statement jumps into the C library, which takes its frame off the stack.
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
  size_t size = 100 * count;
  char *buffer = malloc(size);
#pragma omp target
  {
    memset(buffer, 0, size); // <- here
  }
}
