// expect: uninitialized-read
// Writes a string on one device, copies it to another, and adds up its bytes there.
#include <omp.h>

enum { LENGTH = 13 };

int main(void) {
  char *first = omp_target_alloc(LENGTH + 1, 0);
  char *second = omp_target_alloc(LENGTH + 1, 1);

#pragma omp target is_device_ptr(first) device(0)
  {
    for (int i = 0; i < LENGTH; i++)
      first[i] = 'a';
  }
  if (omp_target_memcpy(second, first, LENGTH + 1, 0, 0, 1, 0))
    return 2;

  int sum = 0;
#pragma omp target is_device_ptr(second) map(tofrom: sum) device(1)
  for (int i = 0; i <= LENGTH; i++)
    sum += second[i]; // <- here

  omp_target_free(first, 0);
  omp_target_free(second, 1);
  return sum != LENGTH * 'a';
}
