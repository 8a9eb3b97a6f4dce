// A strided update moves exactly the elements that it names, in both directions.
// not checked: it reads a stale copy, to see that nothing was copied
#include "check.h"

static int grid[6][7], cube[4][5][6];

static int in(int i, int first, int count, int step) {
  return i >= first && (i - first) % step == 0 && (i - first) / step < count;
}

int main(int count, char **arguments) {
  (void)arguments;
  int two = count + 1;
#pragma omp target enter data map(to: grid, cube)
  memset(grid, 1, sizeof grid);
#pragma omp target update to(grid[1:2:2][1:two:3])
#pragma omp target
  {
    for (int i = 0; i < 6; i++)
      for (int j = 0; j < 7; j++)
        CHECK(!!grid[i][j] == (in(i, 1, 2, 2) && in(j, 1, 2, 3)));
    memset(cube, 1, sizeof cube);
  }
#pragma omp target update from(cube[1:2][0:2:3][2:3])
#pragma omp target update from(cube[0:2:3][4][0:6])
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 5; j++)
      for (int k = 0; k < 6; k++)
        CHECK(!!cube[i][j][k] ==
              ((in(i, 1, 2, 1) && in(j, 0, 2, 3) && in(k, 2, 3, 1)) || (in(i, 0, 2, 3) && j == 4)));
#pragma omp target exit data map(delete: grid, cube)
}
