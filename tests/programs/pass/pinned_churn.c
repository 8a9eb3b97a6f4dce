// Freeing a guarded block that the host can reach gives its mappings back to the process.
#include "check.h"

int main(void) {
  for (int i = 0; i < 40000; i++) {
    void *block = omp_alloc(4096, llvm_omp_target_host_mem_alloc);
    CHECK(block);
    omp_free(block, llvm_omp_target_host_mem_alloc);
  }
}
