// expect: out-of-bounds
// The overrun block is no argument of the kernel, so it is noticed when it is unmapped.
struct text {
  char *bytes;
};

int main(void) {
  char storage[16] = {0};
  struct text t = {storage};
#pragma omp target enter data map(to: t, t.bytes[0:10])
#pragma omp target
  t.bytes[10] = 0;
#pragma omp target exit data map(release: t, t.bytes[0:10]) // <- here
}
