// Scales the elements of a std::vector on the device and adds them up on the host.
#include <numeric>
#include <vector>

static void scale(std::vector<double> &values, double factor) {
  double *p = values.data();
  const int n = static_cast<int>(values.size());
#pragma omp target teams distribute parallel for map(tofrom: p[0:n])
  for (int i = 0; i < n; i++)
    p[i] *= factor;
}

int main() {
  std::vector<double> mass(50, 2.0);
  scale(mass, 3);
  double total = std::accumulate(mass.begin(), mass.end(), 0.0);
  return total != 300;
}
