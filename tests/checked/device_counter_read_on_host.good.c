// A device function counts its calls in a global, which the host then reads.
#pragma omp declare target
int calls = 0;
int twice(int x) {
  calls++;
  return 2 * x;
}
#pragma omp end declare target

int main(void) {
  int sum = 0;
#pragma omp target map(tofrom: sum)
  for (int i = 0; i < 10; i++)
    sum += twice(i);
#pragma omp target update from(calls)

  int wrong = sum != 90;
  wrong += calls != 10;
  return wrong != 0;
}
