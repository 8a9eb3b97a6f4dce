// flags: -pthread
// The main thread waits for its kernel and passes the vector to a std::thread through a promise.
#include <future>
#include <numeric>
#include <thread>
#include <vector>

int main() {
  std::promise<std::vector<int>> promise;
  int sum = 0;
  std::thread consumer([&sum, future = promise.get_future()]() mutable {
    std::vector<int> values = future.get();
    sum = std::accumulate(values.begin(), values.end(), 0);
  });

  const int n = 100;
  std::vector<int> values(n);
  int *p = values.data();
#pragma omp target map(from: p[0:n]) nowait
  for (int i = 0; i < n; i++)
    p[i] = i + 1;
#pragma omp taskwait
  promise.set_value(std::move(values));

  consumer.join();
  return sum != 5050;
}
