// Maps an array in the background, and uses it through a pointer.
enum { N = 30 };

int main(void) {
  int table[N], *p = table, sum = 0;
  for (int i = 0; i < N; i++)
    table[i] = 2;

#pragma omp target enter data map(to: table) nowait depend(out: table)
#pragma omp target map(tofrom: sum) depend(in: table)
  for (int i = 0; i < N; i++)
    sum += p[i];
#pragma omp taskwait
#pragma omp target exit data map(delete: table)
  return sum != 2 * N;
}
