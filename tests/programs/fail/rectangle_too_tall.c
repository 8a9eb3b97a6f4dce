// expect: out-of-bounds
// A rectangle's last row lies past its block.
#include <omp.h>

int main(void) {
  int host[4][4] = {0}, *block = omp_target_alloc(3 * sizeof host[0], 0);
  size_t volume[] = {4, 2}, origin[] = {0, 0}, shape[] = {4, 4};
  omp_target_memcpy_rect(block, host, 4, 2, volume, origin, origin, shape, shape, 0, -1); // <- here
  omp_target_free(block, 0);
}
