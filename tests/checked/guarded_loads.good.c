// flags: -O3
// Loads that a condition guards, and that an optimizer could hoist, would be undefined or stale.
enum { N = 64 };
static int valid[N], value[N], scratch[N];

#pragma omp declare target
int bias = 1;
#pragma omp end declare target

int main(int argc, char **argv) {
  int use_bias = argc > 5, sum = 0;
  for (int i = 0; i < N; i++)
    valid[i] = i % 3 == 0;
  bias = 2; // The device never reads it.

#pragma omp target map(to: valid, scratch) map(from: value) map(tofrom: sum)
  {
    for (int i = 0; i < N; i++)
      if (valid[i])
        value[i] = 2;
      else
        scratch[i] = 9;
    for (int i = 0; i < N; i++)
      sum += (valid[i] ? value[i] : 0) + (use_bias ? bias : 0);
  }

  int again = 0;
  for (int i = 0; i < N; i++)
    again += valid[i] ? value[i] + scratch[i] : 0;
  return sum != 44 || again != 44;
}
