// Keeps a table of prices on two devices and changes one price.
enum { N = 32 };
static int price[N];

static int total(int dev) {
  int sum = 0;
#pragma omp target map(tofrom: sum) device(dev)
  for (int i = 0; i < N; i++)
    sum += price[i];
  return sum;
}

int main(void) {
  for (int i = 0; i < N; i++)
    price[i] = 2;
#pragma omp target enter data map(to: price) device(0)
#pragma omp target enter data map(to: price) device(1)

  price[9] = 12;
#pragma omp target update to(price) device(0)
#pragma omp target update to(price) device(1)
  int wrong = total(0) != 2 * N + 10;
  wrong += total(1) != 2 * N + 10;

#pragma omp target exit data map(release: price) device(0)
#pragma omp target exit data map(release: price) device(1)
  return wrong != 0;
}
