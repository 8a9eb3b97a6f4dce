// expect: host-memory-on-device
// A device function uses a link variable that no construct maps.
int table[16];
#pragma omp declare target link(table)

#pragma omp begin declare target
int look_up(int i) {
  return table[i]; // <- here
}
#pragma omp end declare target

int main(void) {
  int result;
#pragma omp target map(from: result)
  result = look_up(3);
  return result;
}
