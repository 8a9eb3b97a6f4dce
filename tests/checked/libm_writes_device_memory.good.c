// flags: -lm
// Math functions store their second results in fresh device memory.
#define _GNU_SOURCE
#include <math.h>

enum { N = 16 };

int main(void) {
  double sine[N], cosine[N], whole[N];
  float whole_f[N];
  int exponent[N], quotient[N];
  int wrong = 0;

#pragma omp target map(from: sine, cosine, whole, whole_f, exponent, quotient) map(tofrom: wrong)
  for (int i = 0; i < N; i++) {
    sincos(0.1 * i, &sine[i], &cosine[i]);
    wrong += modf(i + 0.5, &whole[i]) != 0.5;
    wrong += modff(i + 0.5f, &whole_f[i]) != 0.5f;
    wrong += frexp(1 << i, &exponent[i]) != 0.5;
    wrong += remquo(13, 4, &quotient[i]) != 1;
    wrong += whole[i] != i || exponent[i] != i + 1 || cosine[i] <= 0;
  }

  for (int i = 0; i < N; i++) {
    wrong += fabs(sine[i] * sine[i] + cosine[i] * cosine[i] - 1) > 1e-12;
    wrong += whole[i] != whole_f[i] || exponent[i] != i + 1 || quotient[i] != 3;
  }
  return wrong != 0;
}
