// expect: stack-overflow
// A device function recurses without end.
__attribute__((noinline)) int depth(volatile int *up) { volatile int here = *up; return depth(&here) + here; } // <- here

int main(void) {
  int result = 0;
#pragma omp target map(result)
  result = depth(&result);
}
