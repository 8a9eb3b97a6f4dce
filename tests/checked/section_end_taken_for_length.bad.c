// expect: out-of-bounds
// Sums the tail of a global array.
enum { N = 48 };
static double weight[N];

static double tail(int begin, int end) {
  double sum = 0;
#pragma omp target map(to: weight[begin:end]) map(tofrom: sum) // <- here
  for (int i = begin; i < end; i++)
    sum += weight[i];
  return sum;
}

int main(void) {
  for (int i = 0; i < N; i++)
    weight[i] = 0.5;
  return tail(2, N) != 23;
}
