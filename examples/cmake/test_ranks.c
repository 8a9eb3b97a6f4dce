#include <mpi.h>

#include "field.h"

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double values[] = {1, 2, 3}, all;
  field_open(values, 3);
  if (rank > 0)
    field_scale(values, 3, rank + 1);
  double own = field_total(values, 3);
  field_close(values, 3);
  MPI_Allreduce(&own, &all, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  MPI_Finalize();
  return all <= 0;
}
