// expect: device-memory-on-host
// The host follows a pointer that a kernel got from malloc.
#include <stdlib.h>

int main(void) {
  int *made;
#pragma omp target map(from: made)
  made = calloc(1, sizeof *made);
  return *made; // <- here
}
