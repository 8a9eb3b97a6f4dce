// A kernel copies whole records, of which the host has changed one member.
enum { N = 20 };

struct body {
  double mass, charge;
};

int main(void) {
  struct body all[N] = {0}, chosen[N];
#pragma omp target data map(to: all)
  {
    for (int i = 0; i < N; i++)
      all[i].charge = i + 1;
#pragma omp target map(always, to: all) map(from: chosen)
    for (int i = 0; i < N; i++)
      chosen[i] = all[N - 1 - i];
  }
  int wrong = chosen[0].mass != 0;
  return wrong + (chosen[0].charge != N);
}
