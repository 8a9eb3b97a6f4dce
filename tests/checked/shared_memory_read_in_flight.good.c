// Under unified shared memory, a deferred kernel fills a heap array that no clause maps.
#include <stdlib.h>

#pragma omp requires unified_shared_memory

enum { N = 220 };

int main(void) {
  int *height = calloc(N, sizeof *height);

#pragma omp target nowait
  for (int i = 0; i < N; i++)
    height[i] = i + 3;
#pragma omp taskwait

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += height[i] != i + 3;

#pragma omp taskwait
  free(height);
  return wrong != 0;
}
