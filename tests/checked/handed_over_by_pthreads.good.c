// flags: -pthread
// A mutex and pthread_join pass an array between deferred kernels and a thread that is not OpenMP's.
#include <pthread.h>

enum { N = 40 };
static int v[N];
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void double_on_device(void) {
#pragma omp target map(tofrom: v) nowait
  for (int i = 0; i < N; i++)
    v[i] = 2 * v[i] + 1;
#pragma omp taskwait
}

static void *add_index(void *unused) {
  pthread_mutex_lock(&turn);
  for (int i = 0; i < N; i++)
    v[i] += i;
  pthread_mutex_unlock(&turn);
  return unused;
}

int main(void) {
  pthread_t worker;
  pthread_mutex_lock(&turn);
  if (pthread_create(&worker, NULL, add_index, NULL))
    return 2;
  double_on_device();
  pthread_mutex_unlock(&turn);
  pthread_join(worker, NULL);
  double_on_device();
  return v[0] != 3 || v[N - 1] != 2 * N + 1;
}
