// expect: out-of-bounds
// A section is so much longer than its host array that the copy faults.
static int a[16];

int main(void) {
  int *p = a;
#pragma omp target enter data map(to: p[0:1 << 26]) // <- here
}
