// expect: out-of-bounds
// Converts a word to capitals on the device and terminates it.
#include <string.h>

int main(void) {
  char word[] = "simulated";
  char loud[32] = {0};
  int n = strlen(word);

#pragma omp target map(to: word) map(from: loud[0:n])
  {
    for (int i = 0; i < n; i++)
      loud[i] = word[i] - 'a' + 'A';
    loud[n] = 0; // <- here
  }

  return strcmp(loud, "SIMULATED") != 0;
}
