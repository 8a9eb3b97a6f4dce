// A longjmp abandons a frame with a stale array, and a longer array then lies in its place.
#include <setjmp.h>
#include <stdio.h>

static jmp_buf recovery;

__attribute__((noinline)) static void give_up(void) {
  char text[64];
  snprintf(text, sizeof text, "%063d", 0);
#pragma omp target map(to: text)
  for (int i = 0; i < 64; i++)
    text[i] = '#';
  longjmp(recovery, 1);
}

__attribute__((noinline)) static int count_zeros(void) {
  char text[400];
  snprintf(text, sizeof text, "%0399d", 0);
  int zeros = 0;
  for (int i = 0; i < 400; i++)
    zeros += text[i] == '0';
#pragma omp target map(to: text) map(tofrom: zeros)
  for (int i = 0; i < 400; i++)
    zeros += text[i] == '0';
  return zeros;
}

int main(void) {
  if (!setjmp(recovery))
    give_up();
  return count_zeros() != 2 * 399;
}
