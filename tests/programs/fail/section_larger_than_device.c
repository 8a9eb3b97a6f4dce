// expect: out-of-memory
// A section is larger than the device's memory.
int main(void) {
  char a[4], *p = a;
#pragma omp target enter data map(alloc: p[0:1l << 40]) // <- here
}
