// LLVM's allocators: pinned and shared memory has one address on the host and on every device.
#include "check.h"

void *llvm_omp_target_alloc_host(size_t, int), *llvm_omp_target_alloc_shared(size_t, int);
void *llvm_omp_target_alloc_device(size_t, int), *llvm_omp_target_lock_mem(void *, size_t, int);
void llvm_omp_target_free_host(void *, int), llvm_omp_target_free_shared(void *, int);
void llvm_omp_target_free_device(void *, int), llvm_omp_target_unlock_mem(void *, int);

int main(void) {
  int *pinned = llvm_omp_target_alloc_host(40, 0), *shared = llvm_omp_target_alloc_shared(1 << 20, 0);
  int *own = llvm_omp_target_alloc_device(4, 1), *managed = omp_alloc(4, llvm_omp_target_shared_mem_alloc);
  pinned[9] = 1, shared[1000] = 10, *managed = 100;
  for (int device = 0; device < 2; device++) {
#pragma omp target device(device)
    shared[1000] += pinned[9]++ + (*managed)++;
  }
  CHECK(shared[1000] == 214 && pinned[9] == 3);

  int plain[8] = {5}, *locked = llvm_omp_target_lock_mem(plain, sizeof plain, 1);
  CHECK(locked && llvm_omp_target_lock_mem(plain + 1, 4, 1) == locked + 1);
#pragma omp target device(1) map(locked[0:8]) is_device_ptr(own)
  locked[1] = *own = locked[0];
  CHECK(omp_target_memcpy(pinned, own, 4, 0, 0, HOST, 1) == 0 && pinned[0] == 5 && plain[1] == 5);
  llvm_omp_target_unlock_mem(plain + 1, 1);
  llvm_omp_target_unlock_mem(plain, 1);

  // What a kernel allocates is device memory too.
  int *made, seen;
#pragma omp target map(from: made)
  made = malloc(4), *made = 77;
  CHECK(omp_target_memcpy(&seen, made, 4, 0, 0, HOST, 0) == 0 && seen == 77);

  omp_free(managed, llvm_omp_target_shared_mem_alloc);
  llvm_omp_target_free_host(pinned, 0);
  llvm_omp_target_free_shared(shared, 0);
  llvm_omp_target_free_device(own, 1);
}
