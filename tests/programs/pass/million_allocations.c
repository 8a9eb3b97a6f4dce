// A million small blocks, and more large ones than can have guard pages, are live at once.
// not on hsa: at a page each, they would take 4 GB
#include "check.h"

static void fill_and_check(int count, size_t size) {
  int **blocks = malloc(count * sizeof *blocks), wrong = 0;
  for (int i = 0; i < count; i++)
    CHECK((blocks[i] = omp_target_alloc(size, 0)) && (uintptr_t)blocks[i] % 256 == 0);
#pragma omp target map(to: blocks[0:count]) map(tofrom: wrong)
  {
    for (int i = 0; i < count; i++)
      blocks[i][size / sizeof(int) - 1] = i;
    for (int i = 0; i < count; i++)
      wrong += blocks[i][size / sizeof(int) - 1] != i;
  }
  CHECK(wrong == 0);
  for (int i = 0; i < count; i++)
    omp_target_free(blocks[i], 0);
  free(blocks);
}

int main(void) {
  fill_and_check(1000000, 24);
  fill_and_check(36000, 4096);
}
