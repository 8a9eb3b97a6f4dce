// Loads a new frame with memcpy into a signal that a mapper keeps on the device.
#include <stdlib.h>
#include <string.h>

typedef struct {
  int n;
  short *sample;
} frame;

#pragma omp declare mapper(frame f) map(f, f.sample[0:f.n])

enum { N = 25 };

int main(void) {
  frame current = {N, calloc(N, sizeof(short))};
  short next[N];
  for (int i = 0; i < N; i++)
    next[i] = i + 1;

#pragma omp target enter data map(to: current)
  memcpy(current.sample, next, sizeof next);
#pragma omp target update to(current)

  int sum = 0;
#pragma omp target map(to: current) map(tofrom: sum)
  for (int i = 0; i < current.n; i++)
    sum += current.sample[i];

#pragma omp target exit data map(release: current)
  free(current.sample);
  return sum != N * (N + 1) / 2;
}
