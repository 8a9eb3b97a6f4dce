// expect: unsynchronized-access
// Two devices each fill a part of one array of bytes at the same time.
enum { N = 42, SPLIT = 21 };
static char shade[N];

int main(void) {
  int count = SPLIT + 1;
#pragma omp target map(from: shade[0:count]) device(0) nowait
  for (int i = 0; i < count; i++)
    shade[i] = 1;

#pragma omp target map(from: shade[SPLIT:N - SPLIT]) device(1) nowait // <- here
  for (int i = SPLIT; i < N; i++)
    shade[i] = 2;
#pragma omp taskwait

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += shade[i] != (i < SPLIT ? 1 : 2);
  return wrong != 0;
}
