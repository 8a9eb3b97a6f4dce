// One deferred kernel fills a resident array, and a second doubles it into another.
enum { N = 128 };
static int a[N], b[N];

int main(void) {
#pragma omp target data map(to: a) map(from: b)
  {
#pragma omp target nowait depend(out: a)
    for (int i = 0; i < N; i++)
      a[i] = i + 1;

#pragma omp target nowait depend(in: a)
    for (int i = 0; i < N; i++)
      b[i] = 2 * a[i];
#pragma omp taskwait
  }

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += b[i] != 2 * (i + 1);
  return wrong != 0;
}
