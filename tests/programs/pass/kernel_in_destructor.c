// A destructor function runs after the executable has unregistered its image, and still offloads.
#include "check.h"
#include <unistd.h>

__attribute__((destructor)) static void last(void) {
  int on_device = 0;
#pragma omp target map(on_device)
  on_device = !omp_is_initial_device();
  if (!on_device)
    _exit(1);
}

int main(void) {}
