// The cost of a million live 64-byte device blocks, beside that of malloc in the same run.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 1000000, SIZE = 64 };
static void *blocks[COUNT];

static long resident_bytes(const char *kind) {
  char line[256];
  long kib = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status))
    if (!strncmp(line, kind, strlen(kind)))
      kib = atol(line + strlen(kind));
  fclose(status);
  return kib * 1024;
}

int main(void) {
  memset(blocks, 1, sizeof blocks);
  omp_target_free(omp_target_alloc(1, 0), 0);
  long tables = resident_bytes("RssAnon:"), device = resident_bytes("RssShmem:");

  double start = omp_get_wtime();
  for (int i = 0; i < COUNT; i++)
    blocks[i] = omp_target_alloc(SIZE, 0);
  double allocating = omp_get_wtime() - start;
  tables = resident_bytes("RssAnon:") - tables;
  device = resident_bytes("RssShmem:") - device;

  start = omp_get_wtime();
  for (int i = 0; i < COUNT; i++)
    omp_target_free(blocks[i], 0);
  double freeing = omp_get_wtime() - start;

  start = omp_get_wtime();
  for (int i = 0; i < COUNT; i++)
    *(void *volatile *)&blocks[i] = malloc(SIZE);
  double mallocing = omp_get_wtime() - start;

  printf("allocate %.2f us (%.1f times malloc), free %.2f us\n", allocating * 1e6 / COUNT,
         allocating / mallocing, freeing * 1e6 / COUNT);
  printf("bookkeeping %ld bytes a block, device memory %ld\n", tables / COUNT, device / COUNT);
}
