// expect: mapping-conflict
// An update asks for more than is mapped, which LLVM answers by moving nothing.
int main(void) {
  int a[100] = {0};
#pragma omp target enter data map(to: a[0:50])
#pragma omp target update from(a[0:100]) // <- here
}
