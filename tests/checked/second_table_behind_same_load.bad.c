// expect: stale-on-device
// One load reads a table that both sides have set alike, and then one that only the host has.
#pragma omp declare target
int limits[4];
__attribute__((noinline)) static int get(const int *table, int i) {
  return table[i]; // <- here
}
#pragma omp end declare target

int main(void) {
  int weights[4] = {0}, sum = 0;
#pragma omp target data map(to: weights)
  {
#pragma omp target
    limits[1] = 7;
    limits[1] = 7;
    weights[2] = 5;
#pragma omp target map(tofrom: sum)
    sum = get(limits, 1) + get(weights, 2);
  }
  return sum != 12;
}
