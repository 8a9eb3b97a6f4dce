// flags: -fopenmp-extensions
// Data moves when a count leaves or reaches zero, or with `always`.
// not checked: it reads a stale copy, to see that nothing was copied
#include "check.h"

static int on_device(int *x) {
  int value;
#pragma omp target map(present, alloc: x[0:1]) map(from: value)
  value = *x;
  return value;
}

int main(void) {
  int x = 1;
#pragma omp target enter data map(to: x)
  x = 2;
#pragma omp target enter data map(to: x)
  CHECK(on_device(&x) == 1);
#pragma omp target enter data map(always, to: x)
  CHECK(on_device(&x) == 2);
  x = 3;
#pragma omp target exit data map(from: x)
  CHECK(x == 3);
#pragma omp target exit data map(always, from: x)
  CHECK(x == 2 && PRESENT(&x));
  x = 4;
#pragma omp target exit data map(from: x)
  CHECK(x == 2 && !PRESENT(&x));
#pragma omp target exit data map(from: x)
#pragma omp target update from(x)

  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(to: x)
  }
  x = 5;
#pragma omp target exit data map(delete: x)
  CHECK(x == 5 && !PRESENT(&x));

#pragma omp target data map(ompx_hold, tofrom: x)
  {
#pragma omp target enter data map(alloc: x)
#pragma omp target exit data map(delete: x)
#pragma omp target exit data map(release: x)
#pragma omp target map(present, alloc: x)
    x = 6;
    CHECK(x == 5);
  }
  CHECK(x == 6 && !PRESENT(&x));

  // One construct counts once, and copies each item, however many lie in one mapping.
  int a[8] = {0}, *alias = a;
#pragma omp target enter data map(alloc: a) map(to: alias[2:2])
#pragma omp target map(present, alloc: a)
  a[3] = a[2] + 7;
#pragma omp target exit data map(from: alias[2:2]) map(release: a)
  CHECK(a[3] == 7 && !PRESENT(a));
}
