// A declare target object is constructed on the host and on each device, with the same result.
#pragma omp declare target
struct Powers {
  char base;
  long of[12];
  explicit Powers(int b) : base(b) {
    of[0] = 1;
    for (int i = 1; i < 12; i++)
      of[i] = of[i - 1] * base;
  }
};
int three() {
  volatile int value = 3; // Keeps the initialization dynamic.
  return value;
}
Powers powers(three());
#pragma omp end declare target

int main() {
  int wrong = 0;
  for (int dev = 0; dev < 2; dev++) {
    long value;
#pragma omp target map(from: value) device(dev)
    value = powers.of[4] + powers.base;
    wrong += value != 84 || powers.of[4] != 81;
  }
  return wrong != 0;
}
