// Associated memory is the device copy whatever the counts, until it is disassociated.
// not checked: it reads a stale copy, to see that nothing was copied
#include "check.h"

int main(void) {
  int a[4] = {1, 2, 3, 4}, seen, *block = omp_target_alloc(8 * sizeof(int), 0);
  CHECK(omp_target_associate_ptr(a, block, sizeof a, 2 * sizeof(int), 0) == 0);
  CHECK(omp_target_associate_ptr(a, block, sizeof a, 2 * sizeof(int), 0) == 0);
  CHECK(omp_get_mapped_ptr(&a[1], 0) == block + 3 && !omp_get_mapped_ptr(a, 1) && omp_get_mapped_ptr(a, HOST) == a);
#pragma omp target update to(a)
#pragma omp target map(tofrom: a)
  a[1] *= 10;
#pragma omp target exit data map(delete: a)
  CHECK(a[1] == 2 && PRESENT(&a[3]) && !PRESENT(a + 4));
  CHECK(omp_target_memcpy(&seen, block, sizeof seen, 0, 3 * sizeof(int), HOST, 0) == 0 && seen == 20);
  CHECK(omp_target_disassociate_ptr(a, 0) == 0 && !PRESENT(a));
  omp_target_free(block, 0);
}
