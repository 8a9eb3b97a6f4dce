// expect: invalid-access
// A kernel dereferences null.
int main(int count, char **arguments) {
  char *missing = arguments[count];
#pragma omp target
  missing[8] = 1; // <- here
}
