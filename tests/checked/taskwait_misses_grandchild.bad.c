// expect: unsynchronized-access
// A host task starts a deferred kernel, and its parent waits for the task.
enum { N = 100 };
static int square[N];

int main(void) {
  int wrong = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task
    {
#pragma omp target map(from: square) nowait
      for (int i = 0; i < N; i++)
        square[i] = i * i + 1;
    }
#pragma omp taskwait

    for (int i = 0; i < N; i++)
      wrong += square[i] != i * i + 1; // <- here
  }
  return wrong != 0;
}
