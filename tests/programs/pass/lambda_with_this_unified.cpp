// Under unified shared memory, a captured `this` stays the host's object.
#include "check.h"
#pragma omp requires unified_shared_memory

struct Counters {
  long counts[4] = {};
  void fill() {
    auto set = [this](int i) { counts[i] = 7; };
#pragma omp target teams distribute parallel for firstprivate(set)
    for (int i = 0; i < 4; i++)
      set(i);
  }
};

int main() {
  Counters counters;
  counters.fill();
  CHECK(counters.counts[3] == 7);
}
