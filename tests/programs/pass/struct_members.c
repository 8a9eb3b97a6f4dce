// Members and sections keep their offsets and their alignment, and nothing else moves.
// not checked: it reads a stale copy, to see that nothing was copied
#include "check.h"

struct mixed {
  char tag;
  int count;
  _Alignas(64) double values[8];
  int untouched;
  long total;
};

int main(void) {
  struct mixed s = {.tag = 'a', .count = 8, .untouched = 5};
  for (int i = 0; i < 8; i++)
    s.values[i] = i;

#pragma omp target map(to: s.count, s.values) map(from: s.total)
  {
    volatile uintptr_t address = (uintptr_t)s.values;
    CHECK(address % 64 == 0);
    s.total = 0;
    for (int i = 0; i < s.count; i++)
      s.total += s.values[i];
    s.count = -1;
  }
  CHECK(s.total == 28 && s.count == 8 && s.untouched == 5 && !PRESENT(&s.count));

#pragma omp target enter data map(to: s.count, s.total)
#pragma omp target enter data map(to: s.count, s.total)
  CHECK(PRESENT(&s.total) && !PRESENT(&s.tag));
#pragma omp target exit data map(delete: s.count, s.total)
  CHECK(!PRESENT(&s.count) && !PRESENT(&s.total));

  // A part that is present stands for an array that is only used, not named.
  int a[100] = {0};
#pragma omp target data map(tofrom: a[40:20])
#pragma omp target
  a[45] = 9;
  CHECK(a[45] == 9);
}
