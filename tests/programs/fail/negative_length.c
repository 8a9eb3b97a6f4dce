// expect: out-of-bounds
// A section's length is negative.
int main(int count, char **arguments) {
  int a[4] = {0}, *p = a;
#pragma omp target enter data map(to: p[0:count - 2]) // <- here
}
