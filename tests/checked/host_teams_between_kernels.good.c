// Teams on the host read one deferred kernel's output and write the next one's input.
enum { N = 120 };
static int v[N];

static void start_doubling(void) {
#pragma omp target map(tofrom: v) nowait
  for (int i = 0; i < N; i++)
    v[i] = 2 * v[i] + 1;
}

int main(void) {
  start_doubling();
#pragma omp taskwait

#pragma omp teams distribute num_teams(2)
  for (int i = 0; i < N; i++)
    v[i] += i;

  start_doubling();
#pragma omp taskwait

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += v[i] != 2 * i + 3;
  return wrong != 0;
}
