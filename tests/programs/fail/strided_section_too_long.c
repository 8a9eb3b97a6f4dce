// expect: out-of-bounds
// A strided section has billions of rows.
static int grid[4][4];

int main(int count, char **arguments) {
  long rows = (long)count << 33;
#pragma omp target data map(grid)
  {
#pragma omp target update to(grid[0:rows:2][0:2]) // <- here
  }
}
