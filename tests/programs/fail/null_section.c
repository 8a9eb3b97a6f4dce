// expect: invalid-access
// A construct copies from a null pointer.
int main(int count, char **arguments) {
  char *missing = arguments[count];
#pragma omp target enter data map(to: missing[0:8]) // <- here
}
