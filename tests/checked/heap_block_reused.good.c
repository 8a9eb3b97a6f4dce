// Frees blocks whose newest value stayed on the device, and refills their successors through libc.
#include <stdlib.h>
#include <string.h>

enum { N = 64 };

static int count(const char *p, char c) {
  int n = 0;
  for (int i = 0; i < N - 1; i++)
    n += p[i] == c;
  return n;
}

static void spend(char *p) {
#pragma omp target map(to: p[0:N])
  for (int i = 0; i < N; i++)
    p[i] += 1;
  free(p);
}

int main(void) {
  char pattern[N] = {0};
  memset(pattern, 'x', N - 1);
  int wrong = 0;
  // Each block is likely to get the address, and the very contents, of the one before it.
  for (int round = 0; round < 20; round++) {
    char *p = calloc(N, 1);
    wrong += count(p, 0) != N - 1;
    spend(p);
  }
  for (int round = 0; round < 20; round++) {
    char *p = round % 2 ? strdup(pattern) : strcpy(malloc(N), pattern);
    wrong += count(p, 'x') != N - 1;
    spend(p);
  }
  return wrong != 0;
}
