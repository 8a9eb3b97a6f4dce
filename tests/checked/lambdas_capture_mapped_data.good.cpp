// Runs lambdas on the device that capture by value and by reference, then calls one on the host.
#include <vector>

template <class Body> void for_each_index(int n, Body body) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++)
    body(i);
}

// Inline, so that the host and the device compilations number its lambdas alike.
inline int run() {
  const int n = 40;
  std::vector<int> values(n);
  int *p = values.data();
  int offset[n];
  for (int i = 0; i < n; i++)
    offset[i] = i;
  auto shifted = [&offset](int i) { return offset[i] + 1; };

#pragma omp target data map(from: p[0:n]) map(to: offset)
  {
    char start = 2;
    for_each_index(n, [start, p](int i) { p[i] = start; });
    for (int factor = 2; factor <= 3; factor++)
      for_each_index(n, [=](int i) { p[i] *= factor; });
#pragma omp target
    for (int i = 0; i < n; i++)
      p[i] += shifted(i);
  }

  int wrong = 0;
  for (int i = 0; i < n; i++)
    wrong += values[i] != 12 + shifted(i);
  return wrong != 0;
}

int main() { return run(); }
