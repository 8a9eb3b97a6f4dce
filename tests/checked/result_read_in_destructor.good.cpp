// A static object checks a result when the program ends.
#include <cstdlib>

static int total;

static struct Audit {
  ~Audit() {
    if (total != 5)
      std::_Exit(1);
  }
} audit;

int main() {
#pragma omp target map(tofrom: total)
  total += 5;
}
