// expect: invalid-device
// A construct names a device past the host's number.
int main(void) {
#pragma omp target device(3) // <- here
  {}
}
