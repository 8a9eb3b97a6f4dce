// expect: uninitialized-read
// Uploads a tile of a matrix with omp_target_memcpy_rect and sums the tile.
#include <omp.h>

enum { SIDE = 8, ROWS = 3, COLS = 5 };

int main(void) {
  int dev = omp_get_default_device();
  short matrix[SIDE][SIDE];
  for (int r = 0; r < SIDE; r++)
    for (int c = 0; c < SIDE; c++)
      matrix[r][c] = r;
  short *tile = omp_target_alloc(ROWS * COLS * sizeof *tile, dev);

  size_t volume[] = {ROWS, COLS - 1};
  size_t origin[] = {0, 0}, corner[] = {2, 1};
  size_t tile_shape[] = {ROWS, COLS}, matrix_shape[] = {SIDE, SIDE};
  if (omp_target_memcpy_rect(tile, matrix, sizeof *tile, 2, volume, origin, corner, tile_shape,
                             matrix_shape, dev, omp_get_initial_device()))
    return 2;

  int sum = 0;
#pragma omp target is_device_ptr(tile) map(tofrom: sum)
  for (int i = 0; i < ROWS * COLS; i++)
    sum += tile[i]; // <- here

  omp_target_free(tile, dev);
  return sum != (2 + 3 + 4) * COLS;
}
