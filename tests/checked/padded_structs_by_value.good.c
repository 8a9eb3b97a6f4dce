// Passes, returns and assigns structs whose padding no one writes, on both sides.
typedef struct {
  char tag;
  double value;
} wide;
typedef struct {
  char tag;
  short value;
} narrow;

enum { N = 10 };

#pragma omp declare target
__attribute__((noinline)) wide bump(wide w, narrow n) {
  w.value += n.value;
  return w;
}
#pragma omp end declare target

int main(void) {
  wide w[N], bumped[N];
  narrow n[N];
#pragma omp target map(from: w, n, bumped)
  for (int i = 0; i < N; i++) {
    w[i].tag = n[i].tag = 'p';
    w[i].value = n[i].value = i;
    bumped[i] = bump(w[i], n[i]);
  }

  int wrong = 0;
  for (int i = 0; i < N; i++) {
    narrow copy = n[i];
    w[i] = bump(bumped[i], copy);
    wrong += w[i].tag != copy.tag || w[i].value != 3 * i;
  }
  return wrong != 0;
}
