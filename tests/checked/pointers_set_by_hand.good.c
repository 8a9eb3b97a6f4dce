// Deep copies without attachment: the two sides keep different pointers in the
// same members, and both set a global to the same value.
#include <omp.h>
#include <stdlib.h>

enum { N = 32 };

struct field {
  int *now, *next;
};

#pragma omp declare target
int *spare, len;
#pragma omp end declare target

int main(void) {
  int dev = omp_get_default_device(), sum = 0;
  int *a = omp_target_alloc(N * sizeof(int), dev), *b = omp_target_alloc(N * sizeof(int), dev);
  struct field f = {calloc(N, sizeof(int)), calloc(N, sizeof(int))};
  spare = f.next;
#pragma omp target enter data map(to: f)

  int *own = f.now;
  f.now = a;
#pragma omp target update to(f.now)
  f.now = own;
  len = N;
#pragma omp target is_device_ptr(b) map(alloc: f)
  f.next = spare = b, len = N;

#pragma omp target map(alloc: f) map(tofrom: sum)
  for (int i = 0; i < len; i++) {
    f.now[i] = f.next[i] = 1;
    sum += spare[i];
  }
#pragma omp target exit data map(delete: f)
  int wrong = sum != len || spare != f.next;
  free(f.now), free(f.next);
  omp_target_free(a, dev), omp_target_free(b, dev);
  return wrong;
}
