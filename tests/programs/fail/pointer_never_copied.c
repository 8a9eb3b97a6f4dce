// expect: uninitialized-read
// A struct is only allocated on the device, and a kernel follows its pointer.
struct vector {
  int *values;
};

int main(void) {
  int storage[4] = {0};
  struct vector v = {storage};
#pragma omp target map(alloc: v)
  v.values[1] = 1; // <- here
}
