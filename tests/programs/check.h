// Shared by the test programs. CHECK works on the host and inside a kernel.
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(ok)                                                              \
  do {                                                                         \
    if (!(ok)) {                                                               \
      printf("line %d: %s\n", __LINE__, #ok);                                  \
      exit(1);                                                                 \
    }                                                                          \
  } while (0)

#define HOST omp_get_initial_device()
#define PRESENT(pointer) omp_target_is_present(pointer, omp_get_default_device())
