// expect: mapping-conflict
// A section starts inside a mapping and ends after it.
int main(void) {
  int a[100] = {0};
#pragma omp target data map(a[0:50])
#pragma omp target map(a[40:20]) // <- here
  a[45] = 1;
}
