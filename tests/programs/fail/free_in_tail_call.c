// expect: invalid-free
// flags: -O2
// The second free is a wrapper's last statement, so the wrapper is no longer on the stack.
#include <omp.h>

__attribute__((noinline)) void release(void *block) {
  omp_target_free(block, 0); // <- here
}

int main(void) {
  void *block = omp_target_alloc(64, 0);
  release(block);
  release(block);
}
