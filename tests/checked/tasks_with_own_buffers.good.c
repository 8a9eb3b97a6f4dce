// Unordered tasks each map a stack and a heap buffer, whose addresses recur from task to task.
#include <stdlib.h>

enum { TASKS = 60, N = 32 };

static int job(int id) {
  int local[N];
  int *heap = malloc(N * sizeof *heap);
  for (int i = 0; i < N; i++)
    local[i] = id;

#pragma omp target map(tofrom: local) map(from: heap[0:N]) nowait
  for (int i = 0; i < N; i++)
    heap[i] = local[i]++ + i;
#pragma omp taskwait

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += heap[i] != id + i || local[i] != id + 1;
  free(heap);
  return wrong;
}

int main(void) {
  int result[TASKS];
#pragma omp parallel num_threads(3)
#pragma omp single
  for (int id = 0; id < TASKS; id++) {
#pragma omp task shared(result)
    result[id] = job(id);
  }

  int wrong = 0;
  for (int id = 0; id < TASKS; id++)
    wrong += result[id];
  return wrong != 0;
}
