// Exactly the range changes, to the value's low byte, at every alignment and length.
#include "check.h"
#include <limits.h>

enum { SIZE = 48 };

int main(void) {
  const int values[] = {0, 0x7f, 0x80, -1, -200, 0x1234, INT_MIN + 5};
  for (int device = 1; device <= HOST; device++) {
    unsigned char *block = omp_target_alloc(SIZE, device), expected[SIZE], seen[SIZE];
    for (int v = 0; v < 7; v++)
      for (int start = 0; start < 9; start++)
        for (int length = 0; start + length <= SIZE; length++) {
          memset(expected, 0x55, SIZE);
          CHECK(omp_target_memcpy(block, expected, SIZE, 0, 0, device, HOST) == 0);
          CHECK(omp_target_memset(block + start, values[v], length, device) == block + start);
          memset(expected + start, values[v], length);
          CHECK(omp_target_memcpy(seen, block, SIZE, 0, 0, HOST, device) == 0);
          CHECK(memcmp(seen, expected, SIZE) == 0);
        }
    omp_target_free(block, device);
  }
}
