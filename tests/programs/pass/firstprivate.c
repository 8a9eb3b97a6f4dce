// Values of every shape arrive, more of them than fit in registers, and none comes back.
#include "check.h"

struct pair {
  int a;
  double b;
};

int main(int count, char **arguments) {
  (void)arguments;
  char c = 1;
  short s = 2;
  int i = 3, n = count + 4, scratch[1000];
  long l = 4;
  float f = 5.5f;
  double d = 6.25, sum = 0;
  long double e = 7.125L;
  struct pair p = {8, 9.5};
  int fixed[3] = {10, 11, 12}, variable[n];
  for (int k = 0; k < n; k++)
    variable[k] = k;

#pragma omp target firstprivate(c, s, i, l, f, d, e, p, fixed, variable) private(scratch) map(from: sum)
  {
    scratch[999] = variable[4];
    sum = c + s + i + l + f + d + e + p.a + p.b + fixed[2] + scratch[999];
    p.a = fixed[2] = variable[4] = e = i = -1;
  }
  CHECK(sum == 62.375 && p.a == 8 && fixed[2] == 12 && variable[4] == 4 && e == 7.125L && i == 3);
}
