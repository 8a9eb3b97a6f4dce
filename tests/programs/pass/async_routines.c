// The async routines wait for every depend object, hold back their successors, and keep their
// own copies of their arguments.
#include "check.h"
#include <unistd.h>

int main(void) {
  unsigned char *block = omp_target_alloc(16, 0), source[16], seen[16] = {0}, corner[4] = {0};
  int slow, unrelated;
  omp_depend_t objects[2], chain;
#pragma omp depobj(objects[0]) depend(in: unrelated)
#pragma omp depobj(objects[1]) depend(inout: slow)
#pragma omp depobj(chain) depend(inout: slow)
  memset(source, 3, 16);

#pragma omp target is_device_ptr(block) depend(out: slow) nowait
  {
    usleep(100000);
    memset(block, 1, 16);
  }
  CHECK(omp_target_memset_async(block + 1, 0x102, 9, 0, 2, objects) == block + 1);
  CHECK(omp_target_memcpy_async(block, source, 2, 9, 0, 0, HOST, 1, &chain) == 0);
  size_t volume[] = {2, 2}, origin[] = {0, 0}, at[] = {1, 1}, small[] = {2, 2}, large[] = {4, 4};
  CHECK(omp_target_memcpy_rect_async(corner, block, 1, 2, volume, origin, at, small, large, HOST, 0, 1, &chain) == 0);
  volume[0] = at[0] = 0;
#pragma omp taskwait depend(in: slow)
  CHECK(memcmp(corner, "\2\2\3\3", 4) == 0);

  CHECK(omp_target_memcpy_async(seen, block, 16, 0, 0, HOST, 0, 0, NULL) == 0);
#pragma omp taskwait
  CHECK(memcmp(seen, "\1\2\2\2\2\2\2\2\2\3\3\1\1\1\1\1", 16) == 0);
  omp_target_free(block, 0);
}
