// Maps a link variable afresh for each kernel, and changes it on the host in between.
enum { N = 24 };

int table[N];
#pragma omp declare target link(table)

#pragma omp declare target
void increment(int i) { table[i]++; }
#pragma omp end declare target

int main(void) {
  for (int round = 0; round < 4; round++) {
    for (int i = 0; i < N; i++)
      table[i] += i;
#pragma omp target map(tofrom: table) device(round % 2)
    for (int i = 0; i < N; i++)
      increment(i);
  }

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += table[i] != 4 * (i + 1);
  return wrong != 0;
}
