// Evaluates a polynomial twice, with a new leading coefficient the second time.
#include <stdlib.h>

static double evaluate(const double *c, int n, double x) {
  double y = 0;
#pragma omp target map(to: c[0:n]) map(tofrom: y)
  for (int i = 0; i < n; i++)
    y = y * x + c[i];
  return y;
}

int main(void) {
  double *c = malloc(4 * sizeof *c);
  for (int i = 0; i < 4; i++)
    c[i] = 1;

#pragma omp target enter data map(to: c[0:4])
  int wrong = evaluate(c, 4, 2) != 15;
  c[0] = 3;
#pragma omp target update to(c[0:1])
  wrong += evaluate(c, 4, 2) != 31;
#pragma omp target exit data map(release: c[0:4])
  free(c);
  return wrong != 0;
}
