// expect: host-memory-on-device
// is_device_ptr gets the host address of data that is mapped.
int main(void) {
  int a[8] = {0}, *p = a;
#pragma omp target data map(a)
#pragma omp target is_device_ptr(p)
  p[3] = 1; // <- here
  return a[3] != 1;
}
