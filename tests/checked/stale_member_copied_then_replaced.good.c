// A kernel copies records with a member that is stale and that nobody uses. The
// host and the device then overwrite the copies.
enum { N = 16 };

struct record {
  double value, note;
};

int main(void) {
  struct record from[N] = {0}, to[N] = {0};
#pragma omp target data map(to: from) map(tofrom: to)
  {
    for (int i = 0; i < N; i++)
      from[i].note = i + 1;
#pragma omp target
    for (int i = 0; i < N; i++)
      to[i] = from[i];
#pragma omp target update to(to)
    for (int i = 0; i < N; i++)
      to[i].note = -1.5;
#pragma omp target
    for (int i = 0; i < N; i++)
      to[i].note = 2.5;
  }
  return to[3].note != 2.5;
}
