// Copies one array to another on the device, element by element.
enum { N = 80 };
static int a[N], b[N];

int main(void) {
  for (int i = 0; i < N; i++)
    a[i] = i + 7;

#pragma omp target map(to: a) map(from: b)
  for (int i = 0; i < N; i++)
    b[i] = a[i];

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += b[i] != i + 7;
  return wrong != 0;
}
