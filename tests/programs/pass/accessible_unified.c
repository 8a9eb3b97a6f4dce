// clang: 22
// Under unified shared memory, host memory is accessible for as long as it exists.
#include "check.h"
#include <sys/mman.h>
#pragma omp requires unified_shared_memory

int main(void) {
  char *pages = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char *block = omp_target_alloc(10, 0);
#pragma omp target
  pages[0] = 1;
  CHECK(omp_target_is_accessible(pages, 3 * 4096, 0) && !PRESENT(pages));
  mprotect(pages + 2 * 4096, 4096, PROT_NONE);
  CHECK(omp_target_is_accessible(pages, 2 * 4096, 0) && !omp_target_is_accessible(pages, 2 * 4096 + 1, 0));
  munmap(pages + 4096, 4096);
  CHECK(omp_target_is_accessible(pages, 4096, 0) && !omp_target_is_accessible(pages, 4097, 0));
  CHECK(omp_target_is_accessible(block, 10, 0) && !omp_target_is_accessible(block, 11, 0));
  CHECK(!omp_target_is_accessible(NULL, 1, 0));
  omp_target_free(block, 0);
}
