// expect: uninitialized-read
// A device function takes small structs by value.
enum { N = 10 };

struct pair {
  double x, y;
};

static double norm(struct pair p) { return p.x * p.x + p.y * p.y; }

int main(void) {
  struct pair point[N];
  double sum = 0;
  for (int i = 0; i < N; i++)
    point[i] = (struct pair){3, 4};
#pragma omp target map(alloc: point) map(tofrom: sum)
  for (int i = 0; i < N; i++)
    sum += norm(point[i]); // <- here
  return sum != 25 * N;
}
