// expect: out-of-bounds
// A write lands in the padding, where a canary notices it.
int main(void) {
  float a[11] = {0}, *p = a;
#pragma omp target map(p[0:10]) // <- here
  for (int i = 0; i <= 10; i++)
    p[i] += 1;
}
