// A short loop whose iterations are heavy keeps its threads, and a light one that moves to one
// thread keeps its results.
#define _GNU_SOURCE
#include <unistd.h>

#include "check.h"

enum { RUNS = 40 };

int main(void) {
  int threads[2], asked[2], counts[64] = {0}, total = 0;
  for (int run = 0; run < RUNS; run++) {
#pragma omp target teams distribute parallel for map(from : threads)
    for (int i = 0; i < 2; i++) {
      usleep(200);
      threads[i] = gettid();
    }
    CHECK(threads[0] != threads[1]);

#pragma omp target teams distribute parallel for map(from : asked)
    for (int i = 0; i < 2; i++)
      asked[i] = omp_get_thread_num();
    CHECK(asked[0] != asked[1]);

#pragma omp target teams distribute parallel for map(from : asked)
    for (int i = 0; i < 2; i++)
      asked[i] = i ? omp_get_thread_num() : 0;
    CHECK(asked[1] != 0);

#pragma omp target teams distribute parallel for map(tofrom : counts) reduction(+ : total)
    for (int i = 0; i < 64; i++)
      total += ++counts[i];
    CHECK(counts[0] == run + 1 && counts[63] == run + 1 && total == 32 * (run + 1) * (run + 2));
  }
}
