// Each side uses its own bit-field and its own lane of a vector, and the host
// needs only the real parts of a result.
#include <complex.h>

enum { N = 16 };

typedef float lanes __attribute__((ext_vector_type(4)));

struct flags {
  unsigned visited : 1, level : 7;
};

int main(void) {
  struct flags node[N];
  lanes point[N];
  double complex z[N];
  int sum = 0;
  for (int i = 0; i < N; i++)
    node[i] = (struct flags){0, 3}, point[i] = (lanes){1, 2, 3, 0};

#pragma omp target data map(to: node, point)
  {
    for (int i = 0; i < N; i++)
      point[i].w = i + 1;
#pragma omp target map(from: z)
    for (int i = 0; i < N; i++) {
      node[i].visited = 1;
      __real__ z[i] = point[i].x;
    }
    for (int i = 0; i < N; i++)
      sum += node[i].level + creal(z[i]);
  }
  return sum != 4 * N;
}
