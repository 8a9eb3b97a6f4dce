// Maps a struct but not the array that it points to. That works wherever the "device" shares the
// host's memory, and faults on a GPU.
#include <stdio.h>
#include <stdlib.h>

struct mesh {
  int cells;
  double *heat;
};

int main(void) {
  struct mesh mesh = {1000, calloc(1000, sizeof(double))};

#pragma omp target teams distribute parallel for map(tofrom: mesh)
  for (int i = 0; i < mesh.cells; i++)
    mesh.heat[i] = 20;

  printf("heat[0] = %.0f\n", mesh.heat[0]);
  free(mesh.heat);
}
