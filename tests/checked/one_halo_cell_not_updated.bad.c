// expect: stale-on-device
// Sets both boundary cells of a variable-length array, then sums the row on the device.
static int row_sum(int n) {
  int row[n + 2];
  for (int i = 0; i < n + 2; i++)
    row[i] = 1;

  int sum = 0;
#pragma omp target data map(to: row[0:n + 2])
  {
    row[0] = 100;
    row[n + 1] = 200;
#pragma omp target update to(row[0:1])

#pragma omp target teams distribute parallel for reduction(+: sum)
    for (int i = 0; i < n + 2; i++)
      sum += row[i]; // <- here
  }
  return sum;
}

int main(void) { return row_sum(30) != 330; }
