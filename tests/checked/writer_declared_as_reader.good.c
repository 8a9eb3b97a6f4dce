// One deferred kernel reads a resident array, and the next one clears it.
enum { N = 96 };

int main(void) {
  int stock[N], copy[N];
  for (int i = 0; i < N; i++)
    stock[i] = i + 1;

#pragma omp target data map(tofrom: stock) map(from: copy)
  {
#pragma omp target nowait depend(in: stock) depend(out: copy)
    for (int i = 0; i < N; i++)
      copy[i] = stock[i] + 1;

#pragma omp target nowait depend(out: stock)
    for (int i = 0; i < N; i++)
      stock[i] = -i;
#pragma omp taskwait
  }

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += copy[i] != i + 2 || stock[i] != -i;
  return wrong != 0;
}
