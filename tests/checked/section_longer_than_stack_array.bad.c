// expect: out-of-bounds
// Finds the largest element of a local array.
enum { N = 10 };

static int largest(const int *v, int n, int mapped) {
  int best = 0;
#pragma omp target map(to: v[0:mapped]) map(tofrom: best) // <- here
  for (int i = 0; i < n; i++)
    if (v[i] > best)
      best = v[i];
  return best;
}

int main(void) {
  int score[N];
  for (int i = 0; i < N; i++)
    score[i] = 7 * i % N;
  return largest(score, N, N + 1) != 9;
}
