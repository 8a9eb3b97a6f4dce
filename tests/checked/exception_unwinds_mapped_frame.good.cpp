// An exception ends the mapping and the frame of a stale array; the next call reuses the frame.
#include <cstdio>

struct Resident {
  int *v;
  explicit Resident(int *p) : v(p) {
#pragma omp target enter data map(to: p[0:3])
  }
  ~Resident() {
    [[maybe_unused]] int *p = v;
#pragma omp target exit data map(delete: p[0:3])
  }
};

__attribute__((noinline)) static void attempt(const char *text) {
  int v[3];
  std::sscanf(text, "%d %d %d", v, v + 1, v + 2);
  int result = v[0] + v[1] + v[2];
  Resident resident(v);
#pragma omp target map(tofrom: result)
  for (int i = 0; i < 3; i++)
    result += v[i] *= 10;
  throw result;
}

int main() {
  int caught = 0;
  for (int round = 0; round < 3; round++) {
    try {
      attempt("1 2 3");
    } catch (int result) {
      caught += result == 66;
    }
  }
  return caught != 3;
}
