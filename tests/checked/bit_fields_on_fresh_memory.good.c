// Sets bit-fields in fresh device memory, which the compiler does by reading the word first.
typedef struct {
  unsigned alive : 1;
  unsigned kind : 3;
  unsigned spare : 9;
  int charge : 7;
} flags;

enum { N = 20 };

int main(void) {
  flags cell[N];
  int alive = 0;
#pragma omp target map(from: cell) map(tofrom: alive)
  {
    for (int i = 0; i < N; i++) {
      cell[i].alive = i % 2;
      cell[i].kind = i % 8;
      cell[i].charge = -i;
    }
    for (int i = 0; i < N; i++)
      alive += cell[i].alive;
  }

  int wrong = alive != N / 2;
  for (int i = 0; i < N; i++) {
    cell[i].spare = i;
    wrong += cell[i].kind != i % 8 || cell[i].charge != -i || cell[i].spare != i;
  }
  return wrong != 0;
}
