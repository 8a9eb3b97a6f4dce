// Only a chain of dependences on other variables, through host tasks, orders the users of an array.
enum { N = 80 };
static int v[N];

int main(void) {
  int wrong = 0;
  char token[3];
#pragma omp parallel num_threads(3)
#pragma omp single
  {
#pragma omp target map(from: v) nowait depend(out: token[0])
    for (int i = 0; i < N; i++)
      v[i] = i;
#pragma omp task depend(in: token[0]) depend(out: token[1])
    for (int i = 0; i < N; i++)
      v[i] += 1;
#pragma omp task depend(in: token[1]) depend(out: token[2])
    {
    }
#pragma omp target map(tofrom: v) nowait depend(inout: token[2])
    for (int i = 0; i < N; i++)
      v[i] *= 2;
#pragma omp task if(0) depend(in: token[2])
    {
    }

    for (int i = 0; i < N; i++)
      wrong += v[i] != 2 * (i + 1);
  }
  return wrong != 0;
}
