// Target tasks with the same dependences keep their order and their devices.
#include "check.h"

static void in_order(void) {
  unsigned hash = 1, expected = 1, seen = 0, expected_seen = 0;
  for (unsigned i = 0; i < 400; i++) {
#pragma omp target map(tofrom : hash) depend(inout : hash) nowait if (i % 50 != 49)
    hash = hash * 31 + i;
    expected = expected * 31 + i;
    if (i % 64 == 7) {
#pragma omp task shared(hash, seen) depend(in : hash) depend(inout : seen)
      seen += hash;
      expected_seen += expected;
    }
    if (i % 100 == 42) {
#pragma omp target map(tofrom : hash) depend(inout : hash)
      hash ^= 5;
      CHECK(hash == (expected ^= 5));
    }
  }
#pragma omp taskwait
  CHECK(hash == expected && seen == expected_seen);
}

static void on_the_default_device_of_their_time(void) {
  int devices[20] = {0};
  for (int i = 0; i < 20; i++) {
    omp_set_default_device(i / 3 % 2);
#pragma omp target map(tofrom : devices) depend(inout : devices) nowait
    devices[i] = omp_get_device_num();
  }
#pragma omp taskwait
  for (int i = 0; i < 20; i++)
    CHECK(devices[i] == i / 3 % 2);
  omp_set_default_device(0);
}

static void within_a_taskgroup(void) {
  int count = 0;
#pragma omp target map(tofrom : count) depend(inout : count) nowait
  count++;
#pragma omp taskgroup
  for (int i = 0; i < 50; i++) {
#pragma omp target map(tofrom : count) depend(inout : count) nowait
    count++;
  }
  CHECK(count == 51);
}

int main(void) {
  int warm = 0;
#pragma omp target map(tofrom : warm)
  warm++;
  in_order();
  on_the_default_device_of_their_time();
  within_a_taskgroup();
#pragma omp parallel num_threads(3)
  in_order();
}
