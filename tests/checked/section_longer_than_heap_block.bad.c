// expect: out-of-bounds
// Sums a heap array whose cells are numbered from 0 to `last`.
#include <stdlib.h>

static long total(const int *cell, int last) {
  long sum = 0;
#pragma omp target map(to: cell[0:last + 2]) map(tofrom: sum) // <- here
  for (int i = 0; i <= last; i++)
    sum += cell[i];
  return sum;
}

int main(void) {
  int last = 26;
  int *cell = malloc((last + 1) * sizeof *cell);
  for (int i = 0; i <= last; i++)
    cell[i] = 3;
  long sum = total(cell, last);
  free(cell);
  return sum != 81;
}
