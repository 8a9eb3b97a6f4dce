// Each device has its own globals. `link` data comes by mapping, and `indirect` functions are
// the device's however their address arrives.
// not checked: it reads a stale copy, to see that nothing was copied
#include "check.h"

#pragma omp begin declare target
int counter = 7;
double big[40000];
const char *const names[2] = {"zero", "one"};
int *buffer;
#pragma omp end declare target

int linked[8];
#pragma omp declare target link(linked)

#pragma omp begin declare target indirect
int read_counter(void) { return counter; }
#pragma omp end declare target

#pragma omp begin declare target
int read_linked(int i) { return linked[i]; }
#pragma omp end declare target

int main(void) {
  CHECK(PRESENT(&counter) && !PRESENT(linked));
  counter = 100;
  for (int device = 0; device < 2; device++) {
#pragma omp target device(device) map(tofrom: counter)
    counter += device + 1;
  }
#pragma omp target exit data map(delete: counter)
  CHECK(counter == 100 && PRESENT(&counter));
#pragma omp target update from(counter) device(1)
  CHECK(counter == 9);

  big[39999] = 2;
#pragma omp target update to(big, names)
#pragma omp target
  big[20000] = big[39999] + strlen(names[1]);
#pragma omp target update from(big[20000:1])
  CHECK(big[20000] == 5);
  omp_target_memset((char *)omp_get_mapped_ptr(big, 0) + 1, 0, sizeof big - 2, 0);
#pragma omp target update from(big)
  CHECK(big[20000] == 0 && big[39999] == 2);

  for (int round = 0; round < 2; round++) {
    linked[3] = round;
#pragma omp target map(linked[2:4])
    linked[4] = read_linked(3) + 1;
    CHECK(linked[4] == round + 1 && !PRESENT(&linked[2]));
  }

  int storage[4] = {0};
  buffer = storage;
#pragma omp target data map(buffer[0:4])
#pragma omp target
  buffer[2] = 6;
  CHECK(storage[2] == 6 && buffer == storage);

  int (*function)(void) = read_counter, direct, through_struct;
  struct {
    int (*function)(void);
  } holder = {read_counter};
#pragma omp target map(to: holder) map(from: direct, through_struct)
  direct = function(), through_struct = holder.function();
  CHECK(direct == 8 && through_struct == 8);
}
