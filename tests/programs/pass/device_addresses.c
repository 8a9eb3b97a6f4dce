// use_device_ptr and use_device_addr give the addresses that kernels use.
#include "check.h"

int *global;

int main(void) {
  int a[16] = {0}, *p = a, scalar = 0, unmapped = 0, *q = &unmapped;

#pragma omp target data map(p[4:8]) map(scalar)
  {
    int *expected = (int *)omp_get_mapped_ptr(&a[4], 0) - 4;
#pragma omp target data use_device_ptr(p, q) use_device_addr(scalar)
    {
      CHECK(p == expected && p != a && q == &unmapped);
#pragma omp target is_device_ptr(p) has_device_addr(scalar)
      p[5] = scalar = 3;
    }
    // A pointer to the array's start matches a section further in.
#pragma omp target
    p[11] = 4;
  }
  CHECK(a[5] == 3 && a[11] == 4 && scalar == 3 && !PRESENT(&a[4]));

#pragma omp target data map(p[0:2]) use_device_ptr(p)
#pragma omp target is_device_ptr(p)
  p[1] = 5;
  CHECK(a[1] == 5 && !PRESENT(a));

  global = a;
#pragma omp target data map(global[0:2]) use_device_ptr(global)
  CHECK(global != a);
  CHECK(!PRESENT(a) && !PRESENT(&global));

  // An empty section maps nothing, but names what is mapped there.
#pragma omp target enter data map(to: p[0:0])
  CHECK(!PRESENT(a));
#pragma omp target enter data map(to: p[0:16])
#pragma omp target exit data map(delete: p[:0])
  CHECK(!PRESENT(a));
}
