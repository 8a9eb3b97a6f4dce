// Swaps, sorts and reallocates a vector of structs that came back with unwritten padding.
#include <algorithm>
#include <vector>

struct Hit {
  char layer;
  double energy;
  short cell;
};

int main() {
  const int n = 50;
  std::vector<Hit> hits(n);
  Hit *p = hits.data();
#pragma omp target teams distribute parallel for map(from: p[0:n])
  for (int i = 0; i < n; i++) {
    p[i].layer = 'c';
    p[i].energy = 7 * i % n;
    p[i].cell = 7 * i % n;
  }

  std::swap(hits.front(), hits.back());
  for (int i = n; i < 4 * n; i++)
    hits.push_back({'c', double(i), short(i)});
  std::sort(hits.begin(), hits.end(), [](Hit a, Hit b) { return a.energy > b.energy; });
  std::reverse(hits.begin(), hits.end());

  int wrong = 0;
  for (int i = 0; i < 4 * n; i++)
    wrong += hits[i].layer != 'c' || hits[i].energy != i || hits[i].cell != i;
  return wrong != 0;
}
