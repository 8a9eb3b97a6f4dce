// expect: use-after-free
// A struct stays on the device after the data that it points to has left.
struct vector {
  int *values;
};

int main(void) {
  int storage[32] = {0}, first;
  struct vector v = {storage};
#pragma omp target enter data map(to: v, v.values[0:32])
#pragma omp target exit data map(delete: storage)
#pragma omp target map(from: first)
  first = v.values[0]; // <- here
  return first;
}
