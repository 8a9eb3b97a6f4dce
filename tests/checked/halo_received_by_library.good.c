// The C library writes a halo cell of an array whose interior the device owns.
#include <stdio.h>

enum { N = 200 };

int main(void) {
  int u[N] = {0}, sum = 0;
#pragma omp target data map(to: u)
  {
#pragma omp target
    for (int i = 1; i < N; i++)
      u[i] = 1;
    sscanf("7", "%d", &u[0]);
#pragma omp target update to(u[0:1])
#pragma omp target map(tofrom: sum)
    {
      for (int i = 1; i < N; i++)
        sum += u[i];
      sum += u[0];
    }
  }
  return sum != N - 1 + 7;
}
