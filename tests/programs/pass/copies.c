// Copies and rectangles work between any two places, in a program with no target region.
#include "check.h"

enum { BIG = (3 << 20) + 5 };

int main(void) {
  unsigned char *pattern = malloc(BIG), *seen = malloc(BIG);
  for (int i = 0; i < BIG; i++)
    pattern[i] = i % 251;
  CHECK(omp_get_num_devices() == 2);

  for (int from = 0; from <= HOST; from++)
    for (int to = 0; to <= HOST; to++) {
      char *source = omp_target_alloc(BIG, from), *destination = omp_target_alloc(BIG, to);
      CHECK(omp_target_memcpy(source, pattern, BIG, 0, 0, from, -1) == 0);
      CHECK(omp_target_memcpy(destination, source, BIG - 3, 3, 1, to, from) == 0);
      CHECK(omp_target_memcpy(seen, destination, BIG - 3, 0, 3, HOST, to) == 0);
      CHECK(memcmp(seen, pattern + 1, BIG - 3) == 0);

      size_t volume[] = {2, 2, 3}, at[] = {1, 0, 2}, into[] = {0, 1, 1}, shape[] = {3, 4, 5}, room[] = {2, 3, 4};
      short cube[2][3][4], (*original)[4][5] = (void *)pattern;
      omp_target_memset(destination, 0, sizeof cube, to);
      CHECK(omp_target_memcpy_rect(destination, source, 2, 3, volume, into, at, room, shape, to, from) == 0);
      CHECK(omp_target_memcpy(cube, destination, sizeof cube, 0, 0, HOST, to) == 0);
      for (int i = 0; i < 2; i++)
        for (int j = 0; j < 3; j++)
          for (int k = 0; k < 4; k++)
            CHECK(cube[i][j][k] == (j && k ? original[i + 1][j - 1][k + 1] : 0));
      omp_target_free(source, from);
      omp_target_free(destination, to);
    }
  CHECK(omp_target_memcpy_rect(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, HOST) >= 3);
  CHECK(!omp_target_alloc(0, 0) && !omp_target_alloc(SIZE_MAX, 0) && !omp_target_alloc(1ul << 40, 0));
  omp_target_free(NULL, 0);
}
