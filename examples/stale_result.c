// A buggy offload program: the helper's `tofrom` copies nothing back, because
// its caller has the array mapped already.
#include <stdio.h>

enum { N = 100 };

static void negate(int *v, int n) {
#pragma omp target map(tofrom: v[0:n])
  for (int i = 0; i < n; i++)
    v[i] = -v[i];
}

int main(void) {
  int charge[N];
  for (int i = 0; i < N; i++)
    charge[i] = i + 1;
#pragma omp target data map(to: charge)
  {
    negate(charge, N);
    printf("%d\n", charge[0]);
  }
}
