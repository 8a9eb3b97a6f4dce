// expect: unsynchronized-access
// Starts two kernels and waits for only the one whose result it needs first.
enum { N = 64 };

int main(void) {
  int left[N], right[N];

#pragma omp target map(from: left) nowait depend(out: left)
  for (int i = 0; i < N; i++)
    left[i] = i + 1;
#pragma omp target map(from: right) nowait depend(out: right)
  for (int i = 0; i < N; i++)
    right[i] = -i - 1;

#pragma omp taskwait depend(in: left)
  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += right[i] != -i - 1; // <- here

#pragma omp taskwait
  for (int i = 0; i < N; i++)
    wrong += left[i] != i + 1;
  return wrong != 0;
}
