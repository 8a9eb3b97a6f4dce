// A frame returns with an array that is stale; later frames put the same values there through libc.
#include <stdio.h>

enum { N = 4 };

__attribute__((noinline)) static int sum_of(const int *v) {
  int sum = 0;
  for (int i = 0; i < N; i++)
    sum += v[i];
  return sum;
}

__attribute__((noinline)) static int parse_and_square(const char *text) {
  int v[N];
  if (sscanf(text, "%d %d %d %d", v, v + 1, v + 2, v + 3) != N)
    return -1;
  int result = sum_of(v);
#pragma omp target map(to: v) map(tofrom: result)
  for (int i = 0; i < N; i++) {
    v[i] *= v[i];
    result += v[i];
  }
  return result;
}

int main(void) {
  int wrong = 0;
  for (int round = 0; round < 3; round++)
    wrong += parse_and_square("2 3 4 5") != 14 + 54;
  wrong += parse_and_square("2 3 4 6") != 15 + 65;
  return wrong != 0;
}
