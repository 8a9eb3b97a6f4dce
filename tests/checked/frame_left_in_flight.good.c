// A helper starts a deferred kernel on a table in its own frame.
enum { N = 20 };
static int sum;

static void start(void) {
  int weight[N];
  for (int i = 0; i < N; i++)
    weight[i] = 2;
#pragma omp target map(to: weight) map(tofrom: sum) nowait
  for (int i = 0; i < N; i++)
    sum += weight[i];
#pragma omp taskwait
}

int main(void) {
  start();
#pragma omp taskwait
  return sum != 2 * N;
}
