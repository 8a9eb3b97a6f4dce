#include <omp.h>

int main(void) {
  int on_host[1] = {1};
#ifdef BUG
#pragma omp target map(to : on_host)
#else
#pragma omp target map(tofrom : on_host)
#endif
  on_host[0] = omp_is_initial_device();
  return on_host[0];
}
