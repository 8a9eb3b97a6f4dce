// A kernel destroys its copy of a buffer, which libc then refills with the same or other text.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { N = 8 };
static char line[N];

static int consume(void) {
  int sum = 0;
  for (int i = 0; i < N - 1; i++)
    sum += line[i] - '0';
#pragma omp target map(to: line)
  for (int i = 0; i < N; i++)
    line[i] = '#';
  return sum;
}

int main(int argc, char **argv) {
  int ends[2];
  if (pipe(ends) || write(ends[1], "1111111 1111112 1111112 1111112 1111113", 40) != 40)
    return 2;
  int wrong = 0;
  for (int expected = 7; expected <= 8; expected++)
    wrong += read(ends[0], line, N) != N || consume() != expected;

  FILE *stream = fdopen(ends[0], "r");
  wrong += fread(line, 1, N, stream) != N || consume() != 8;
  wrong += !fgets(line, N, stream) || consume() != 8;
  wrong += fscanf(stream, "%7s", line) != 1 || consume() != 9;
  fclose(stream);
  close(ends[1]);

  strcpy(line, argc > 1 ? argv[1] : "1111113");
  wrong += consume() != 9;
  snprintf(line, N, "%d", 1111112 + argc);
  wrong += consume() != 9;
  return wrong != 0;
}
