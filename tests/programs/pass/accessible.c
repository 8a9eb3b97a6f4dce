// clang: 22
// Accessible means that a kernel may dereference every byte. It is not the same as present.
#include "check.h"

void *llvm_omp_target_alloc_host(size_t, int);
void llvm_omp_target_free_host(void *, int);

int main(void) {
  char host[100], *block = omp_target_alloc(100, 0), *pinned = llvm_omp_target_alloc_host(100, 0);
  CHECK(omp_target_is_accessible(block, 100, 0) && omp_target_is_accessible(block + 99, 1, 0));
  CHECK(!omp_target_is_accessible(block, 101, 0) && !omp_target_is_accessible(block + 1, 100, 0));
  CHECK(!omp_target_is_accessible(block + 100, 1, 0) && !omp_target_is_accessible(block, SIZE_MAX, 0));
  CHECK(!omp_target_is_accessible(block, 1, 1) && !omp_target_is_accessible(block, 1, HOST));
  CHECK(omp_target_is_accessible(host, 100, HOST) && !omp_target_is_accessible(NULL, 1, HOST));
  for (int device = 0; device <= HOST; device++)
    CHECK(omp_target_is_accessible(pinned, 100, device) && !omp_target_is_accessible(pinned, 101, device));

  void *copy;
#pragma omp target data map(alloc: host)
  {
    copy = omp_get_mapped_ptr(host, 0);
    CHECK(PRESENT(host) && !omp_target_is_accessible(host, 1, 0) && omp_target_is_accessible(copy, 100, 0));
  }
  omp_target_free(block, 0);
  CHECK(!omp_target_is_accessible(copy, 1, 0) && !omp_target_is_accessible(block, 1, 0));
  llvm_omp_target_free_host(pinned, 0);

  for (int device = 0; device <= HOST; device++)
    CHECK(omp_get_device_from_uid(omp_get_uid_from_device(device)) == device);
  CHECK(omp_get_device_from_uid("no such device") == omp_invalid_device);
}
