// Kernels of an inoutset fill separate rows; those of a mutexinoutset take turns at one total.
enum { ROWS = 4, N = 30 };
static int grid[ROWS * N];

int main(void) {
  int total = 0, wrong = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
  {
    for (int r = 0; r < ROWS; r++) {
#pragma omp target map(from: grid[r * N:N]) nowait depend(inoutset: grid)
      for (int i = 0; i < N; i++)
        grid[r * N + i] = r + 1;
    }
    for (int r = 0; r < ROWS; r++) {
#pragma omp target map(to: grid[r * N:N]) map(tofrom: total) nowait \
    depend(in: grid) depend(mutexinoutset: total)
      for (int i = 0; i < N; i++)
        total += grid[r * N + i];
    }
#pragma omp task depend(mutexinoutset: total) shared(total)
    total += 1;
#pragma omp task depend(in: total) shared(total, wrong)
    wrong = total != 10 * N + 1;
  }
  return wrong;
}
