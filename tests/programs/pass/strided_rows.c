// clang: 22
// One strided dimension, which only clang 22 passes on: of an array, a pointer and a member.
// not checked: it reads a stale copy, to see that nothing was copied
#include "check.h"

int main(int count, char **arguments) {
  (void)arguments;
  int a[8] = {0}, b[8] = {0}, *p = b, three = count + 2;
  struct {
    int before, values[8];
  } s = {0};
#pragma omp target data map(to: a, b, s)
  {
#pragma omp target
    for (int i = 0; i < 8; i++)
      a[i] = b[i] = s.values[i] = 1;
#pragma omp target update from(a[1:3:2])
#pragma omp target update from(p[1:three:3])
#pragma omp target update from(s.values[2:2:4])
  }
  for (int i = 0; i < 8; i++)
    CHECK(a[i] == (i % 2 && i < 6) && b[i] == (i % 3 == 1) && s.values[i] == (i % 4 == 2));
}
