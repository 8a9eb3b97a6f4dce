// Arrays of inner scopes, fixed and of variable length, take each other's place in one frame.
#include <stdio.h>

__attribute__((noinline)) static int spend(char *text, int n) {
  int sum = 0;
  for (int i = 0; i < n; i++)
    sum += text[i] - '0';
#pragma omp target map(to: text[0:n])
  for (int i = 0; i < n; i++)
    text[i] = '#';
  return sum;
}

int main(void) {
  int wrong = 0;
  for (int round = 0; round < 6; round++) {
    {
      char small[8];
      snprintf(small, sizeof small, "%0*d", 7, round / 2);
      wrong += spend(small, 7) != round / 2;
    }
    {
      char large[40];
      snprintf(large, sizeof large, "%0*d", 39, round / 2);
      wrong += spend(large, 39) != round / 2;
    }
    int n = 16 * (1 + round / 2);
    char sized[n];
    snprintf(sized, n, "%0*d", n - 1, 7);
    wrong += spend(sized, n - 1) != 7;
  }
  return wrong != 0;
}
