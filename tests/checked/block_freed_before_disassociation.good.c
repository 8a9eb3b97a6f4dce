// Frees the memory of an association first, and ends the association after.
// clang: 22
// flags: -fopenmp-version=60
#include <omp.h>

enum { N = 24 };

int main(void) {
  int dev = omp_get_default_device(), a[N], wrong = 0;
  void *block = omp_target_alloc(sizeof a, dev);
  omp_target_associate_ptr(a, block, sizeof a, 0, dev);
#pragma omp target
  for (int i = 0; i < N; i++)
    a[i] = i + 1;
#pragma omp target update from(a)
  omp_target_free(block, dev);
  // The next block gets the same pages.
  void *other = omp_target_alloc(sizeof a, dev);
  omp_target_memset(other, 0, sizeof a, dev);
  for (int i = 0; i < N; i++)
    wrong += a[i] != i + 1;
  omp_target_disassociate_ptr(a, dev);
  omp_target_free(other, dev);
  return wrong != 0;
}
