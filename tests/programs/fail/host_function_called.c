// expect: host-memory-on-device
// A kernel calls a function pointer that is not declared indirect.
static int twice(int x) { return 2 * x; }

int main(void) {
  int (*volatile chosen)(int) = twice, (*function)(int) = chosen, result;
#pragma omp target map(from: result)
  result = function(4); // <- here
  return result != 8;
}
