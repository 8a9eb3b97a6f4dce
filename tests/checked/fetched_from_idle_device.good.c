// Maps an array to two devices, computes on one of them, and fetches the result.
enum { N = 24 };
static int rank[N];

int main(void) {
#pragma omp target enter data map(to: rank) device(0)
#pragma omp target enter data map(to: rank) device(1)

#pragma omp target device(1)
  for (int i = 0; i < N; i++)
    rank[i] = N - i;
#pragma omp target update from(rank) device(1)

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += rank[i] != N - i;

#pragma omp target exit data map(release: rank) device(0)
#pragma omp target exit data map(release: rank) device(1)
  return wrong != 0;
}
