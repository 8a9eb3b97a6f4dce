// A lambda's captures lead to the device's data, whether the lambda is private or mapped.
// not checked: it reads a stale copy, to see that nothing was copied
#include "check.h"
#include <vector>

template <typename Body> void for_all(int count, Body body) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < count; i++)
    body(i);
}

template <typename Body> void mapped_once(Body body) {
#pragma omp target map(tofrom: body)
  body(0);
  body(1);
}

struct Counters {
  long counts[4] = {};
  void fill() {
#pragma omp target data map(this[0:1])
    for_all(4, [this](int i) { counts[i] = 7; });
  }
};

int main() {
  Counters counters;
  counters.fill();
  CHECK(counters.counts[3] == 7);

  std::vector<int> storage(64);
  int *data = storage.data(), table[2] = {3, 4};
#pragma omp target data map(data[0:64]) map(to: table)
  {
    for_all(64, [data, &table](int i) { data[i] = i * table[1]; });
    mapped_once([data](int i) { data[i] = -1; });
    CHECK(storage[0] == 0 && storage[1] == -1);
  }
  CHECK(storage[0] == -1 && storage[1] == 4 && storage[63] == 252);
}
