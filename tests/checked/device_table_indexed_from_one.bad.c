// expect: out-of-bounds
// Looks up the lengths of months, numbered from 1, in a declare target table.
#pragma omp declare target
int days[12] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
#pragma omp end declare target

int main(void) {
  int month[12];
  for (int i = 0; i < 12; i++)
    month[i] = i + 1;

  int year = 0;
#pragma omp target map(to: month) map(tofrom: year)
  for (int i = 0; i < 12; i++)
    year += days[month[i]]; // <- here

  return year != 365;
}
