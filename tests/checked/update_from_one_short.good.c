// Fetches the odd-sized middle of an array of shorts that a kernel has changed.
enum { N = 21, FIRST = 3, LAST = 13 };

int main(void) {
  short depth[N] = {0};
  int wrong = 0;

#pragma omp target data map(to: depth)
  {
#pragma omp target
    for (int i = 0; i < N; i++)
      depth[i] = 300 + i;

#pragma omp target update from(depth[FIRST:LAST - FIRST + 1])
    for (int i = FIRST; i <= LAST; i++)
      wrong += depth[i] != 300 + i;
  }
  return wrong != 0;
}
