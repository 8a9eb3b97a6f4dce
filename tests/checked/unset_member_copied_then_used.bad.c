// expect: uninitialized-read
// Builds particles on the device, copies them whole to a second array, and weighs them.
typedef struct {
  double position[3];
  double mass;
} particle;

enum { N = 12 };
static particle fresh[N], kept[N];

int main(void) {
  double total = 0;
#pragma omp target data map(alloc: fresh, kept)
  {
#pragma omp target
    for (int i = 0; i < N; i++) {
      for (int axis = 0; axis < 3; axis++)
        fresh[i].position[axis] = i;
    }

#pragma omp target
    for (int i = 0; i < N; i++)
      kept[i] = fresh[N - 1 - i];

#pragma omp target map(tofrom: total)
    for (int i = 0; i < N; i++)
      total += kept[i].mass; // <- here
  }
  return total != 2 * N;
}
