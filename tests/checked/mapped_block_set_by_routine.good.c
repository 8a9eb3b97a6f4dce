// Fills the device copy of a mask with omp_target_memset and reads the mask on the host.
#include <omp.h>

enum { N = 37 };

int main(void) {
  int dev = omp_get_default_device();
  unsigned char mask[N] = {0};
  int wrong = 0;

#pragma omp target data map(to: mask)
  {
    omp_target_memset(omp_get_mapped_ptr(mask, dev), 0x7f, N, dev);
#pragma omp target update from(mask)

    for (int i = 0; i < N; i++)
      wrong += mask[i] != 0x7f;
  }
  return wrong != 0;
}
