// Threads take turns at an array, each waiting for its kernel before it lets the next one in.
#include <omp.h>

enum { N = 40, TURNS = 6 };
static int by_critical[N], by_lock[N];

static void take_turn(int *v) {
  v[0]++;
#pragma omp target map(tofrom: v[0:N]) nowait
  for (int i = 1; i < N; i++)
    v[i] = v[0];
#pragma omp taskwait
}

int main(void) {
  omp_lock_t lock;
  omp_init_lock(&lock);
#pragma omp parallel for num_threads(3) schedule(static, 1)
  for (int turn = 0; turn < TURNS; turn++) {
#pragma omp critical
    take_turn(by_critical);

    omp_set_lock(&lock);
    take_turn(by_lock);
    omp_unset_lock(&lock);
  }
  omp_destroy_lock(&lock);
  return by_critical[N - 1] != TURNS || by_lock[N - 1] != TURNS;
}
