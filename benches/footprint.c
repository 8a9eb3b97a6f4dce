// The memory of many small mappings and of long churn, and the processor time of an idle device.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MILLION = 1000000, STRIDE = 64, LENGTH = 48 };

// A field of /proc/PID/status that is in KiB, in bytes.
static double resident(int process, const char *field) {
  char path[64], line[256];
  double kibibytes = 0;
  snprintf(path, sizeof path, "/proc/%d/status", process);
  FILE *status = fopen(path, "r");
  while (fgets(line, sizeof line, status))
    if (!strncmp(line, field, strlen(field)))
      kibibytes = atof(line + strlen(field));
  fclose(status);
  return 1024 * kibibytes;
}

// Of both processes. Device memory is shared between them, and counts once.
static double bookkeeping(int device) {
  return resident(getpid(), "RssAnon:") + resident(device, "RssAnon:");
}
static double device_memory(void) { return resident(getpid(), "RssShmem:"); }

static long clock_ticks(int process) {
  char path[64];
  long user = -1, kernel = 0;
  snprintf(path, sizeof path, "/proc/%d/stat", process);
  FILE *stat = fopen(path, "r");
  if (fscanf(stat, "%*d %*s %*c %*d %*d %*d %*d %*d %*u %*u %*u %*u %*u %ld %ld", &user, &kernel) != 2)
    exit(1);
  fclose(stat);
  return user + kernel;
}

static void enter(char *block, long first, long end) {
  for (long i = first; i < end; i++) {
    char *item = block + STRIDE * (i * 7919 % MILLION);
#pragma omp target enter data map(to : item[0 : LENGTH])
  }
}

static void leave(char *block, long first, long end) {
  for (long i = first; i < end; i++) {
    char *item = block + STRIDE * (i * 7919 % MILLION);
#pragma omp target exit data map(from : item[0 : LENGTH])
  }
}

int main(void) {
  int device = 0;
  char *block = memset(malloc(STRIDE * MILLION), 1, STRIDE * MILLION);
#pragma omp target teams distribute parallel for reduction(max : device)
  for (int i = 0; i < 64; i++)
    device = getpid();

  usleep(100000);
  long ticks = clock_ticks(device) + clock_ticks(getpid());
  sleep(2);
  printf("clock ticks used in 2 s of idling: %ld\n", clock_ticks(device) + clock_ticks(getpid()) - ticks);

  for (long cycle = 0; cycle < 10 * MILLION; cycle += 100) {
    enter(block, cycle, cycle + 100);
    leave(block, cycle, cycle + 100);
    if (cycle + 100 == MILLION || cycle + 100 == 10 * MILLION)
      printf("MiB after %ld cycles of map and unmap: %.1f\n", cycle + 100,
             (bookkeeping(device) + device_memory()) / (1 << 20));
  }

  double before = bookkeeping(device), device_before = device_memory();
  enter(block, 0, MILLION);
  printf("bytes for each of a million mappings of %d: %.0f of bookkeeping, %.0f of device memory\n", LENGTH,
         (bookkeeping(device) - before) / MILLION, (device_memory() - device_before) / MILLION);
  leave(block, 0, MILLION);
  free(block);
}
