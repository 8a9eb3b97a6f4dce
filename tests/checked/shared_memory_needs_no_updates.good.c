// Under unified shared memory there is one copy, whatever the maps say, and dependences order it.
#pragma omp requires unified_shared_memory

enum { TASKS = 12, N = 48 };

static int job(int id) {
  int v[N], last = 0;
#pragma omp target data map(alloc: v)
  {
    for (int i = 0; i < N; i++)
      v[i] = id;
#pragma omp target teams distribute parallel for map(to: v) nowait depend(inout: v)
    for (int i = 0; i < N; i++)
      v[i] += i;
#pragma omp task shared(v) depend(inout: v)
    v[N - 1] *= 2;
#pragma omp target map(tofrom: last) nowait depend(in: v)
    last = v[N - 1];
#pragma omp taskwait
  }
  return last != 2 * (id + N - 1) || v[1] != id + 1;
}

int main(void) {
  int wrong = 0;
#pragma omp parallel for num_threads(2) reduction(+: wrong)
  for (int id = 0; id < TASKS; id++)
    wrong += job(id);
  return wrong != 0;
}
