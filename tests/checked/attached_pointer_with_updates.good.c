// Updates a struct and its data both ways; its pointer has a different value on each side.
#include <stdlib.h>

typedef struct {
  int n;
  double *x;
  double scale;
} series;

int main(void) {
  series s = {30, calloc(30, sizeof(double)), 0};
  int wrong = 0;

#pragma omp target enter data map(to: s, s.x[0:s.n])
  for (int step = 1; step <= 3; step++) {
    s.scale = step;
    s.x[0] = 0;
#pragma omp target update to(s)
#pragma omp target update to(s.x[0:1])
#pragma omp target
    {
      for (int i = 0; i < s.n; i++)
        s.x[i] += s.scale;
      s.scale = -s.scale;
    }
#pragma omp target update from(s)
#pragma omp target update from(s.x[0:s.n])
    wrong += s.scale != -step || s.x[0] != step || s.x[29] != step * (step + 1) / 2;
  }
#pragma omp target exit data map(release: s, s.x[0:s.n])

  free(s.x);
  return wrong != 0;
}
