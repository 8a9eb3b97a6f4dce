// expect: not-present
// An update requires its data on the other device.
int main(void) {
  int a[4] = {0};
#pragma omp target enter data map(to: a)
#pragma omp target update to(present: a) device(1) // <- here
}
