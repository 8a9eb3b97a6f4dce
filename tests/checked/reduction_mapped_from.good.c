// Computes a dot product with a reduction.
enum { N = 100 };

int main(void) {
  double a[N], b[N];
  for (int i = 0; i < N; i++) {
    a[i] = i;
    b[i] = 2;
  }

  double dot = 0;
#pragma omp target map(to: a, b) map(tofrom: dot)
#pragma omp parallel for reduction(+: dot)
  for (int i = 0; i < N; i++)
    dot += a[i] * b[i];

  return dot != N * (N - 1);
}
