// The cost of a checked build: prints the seconds or the MiB of the workload that the argument names.
// `./dev bench checked` compares a checked build of it with a plain one.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { N = 8 << 20, REPEATS = 8, DEVICE_MEMORY = 700 };

static long status_kib(const char *kind) {
  char line[256];
  long kib = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status))
    if (!strncmp(line, kind, strlen(kind)))
      kib = atol(line + strlen(kind));
  fclose(status);
  return kib;
}

// The host's own memory, and the file that it shares with its devices.
static double mib_in_use(void) {
  struct stat file = {0};
  fstat(DEVICE_MEMORY, &file);
  return (status_kib("RssAnon:") + status_kib("VmPTE:") + file.st_blocks / 2) / 1024.0;
}

static double *a, *b;

static double host_loop(void) {
  double start = omp_get_wtime();
  for (int repeat = 0; repeat < REPEATS; repeat++)
    for (long i = 0; i < N; i++)
      a[i] += 3 * b[i];
  return omp_get_wtime() - start;
}

static double host_loop_mapped(void) {
  double seconds;
#pragma omp target data map(to : a[0 : N], b[0 : N])
  seconds = host_loop();
  return seconds;
}

static double host_loop_in_flight(void) {
#pragma omp target map(tofrom : b[N : 1]) nowait
  b[N] = 1;
  double seconds = host_loop();
#pragma omp taskwait
  return seconds;
}

static double team_in_flight(void) {
#pragma omp target map(tofrom : b[N : 1]) nowait
  b[N] = 1;
  double start = omp_get_wtime();
  for (int repeat = 0; repeat < REPEATS; repeat++)
#pragma omp parallel for
    for (long i = 0; i < N; i++)
      a[i] += 3 * b[i];
#pragma omp taskwait
  return omp_get_wtime() - start;
}

static double kernel_in_flight(void) {
  double start = omp_get_wtime();
#pragma omp target data map(tofrom : a[0 : N]) map(to : b[0 : N])
  {
    for (int repeat = 0; repeat < REPEATS; repeat++) {
#pragma omp target teams distribute parallel for depend(inout : a) nowait
      for (long i = 0; i < N; i++)
        a[i] += 3 * b[i];
    }
#pragma omp taskwait
  }
  return omp_get_wtime() - start;
}

// Both sides write all of it.
static double memory(void) {
  double mib;
#pragma omp target data map(tofrom : a[0 : N], b[0 : N])
  {
    host_loop();
#pragma omp target update to(a[0 : N])
#pragma omp target teams distribute parallel for
    for (long i = 0; i < N; i++)
      a[i] = b[i] = i;
    mib = mib_in_use();
  }
  return mib;
}

// Half of each element is never written, and is copied back.
static double memory_undefined(void) {
  double mib;
#pragma omp target data map(from : a[0 : N], b[0 : N])
  {
#pragma omp target teams distribute parallel for
    for (long i = 0; i < N; i++)
      *(int *)&a[i] = *(int *)&b[i] = i;
#pragma omp target update from(a[0 : N], b[0 : N])
    mib = mib_in_use();
  }
  return mib;
}

static double memory_of_100000_small(void) {
  for (int i = 0; i < 100000; i++) {
#pragma omp target enter data map(to : a[8 * i : 6])
  }
  double mib = mib_in_use();
  for (int i = 0; i < 100000; i++) {
#pragma omp target exit data map(delete : a[8 * i : 6])
  }
  return mib;
}

static double memory_of_1000_guarded(void) {
  for (int i = 0; i < 1000; i++) {
#pragma omp target enter data map(to : a[1000 * i : 600])
  }
  double mib = mib_in_use();
  for (int i = 0; i < 1000; i++) {
#pragma omp target exit data map(delete : a[1000 * i : 600])
  }
  return mib;
}

int main(int count, char **arguments) {
  a = malloc(N * sizeof *a), b = malloc((N + 1) * sizeof *b);
  for (long i = 0; i < N; i++)
    a[i] = b[i] = 1;
#pragma omp target
  ;
#define WORKLOAD(name)                                                         \
  if (count < 2 || !strcmp(arguments[1], #name))                               \
    printf(#name " %.4g\n", name());
  WORKLOAD(host_loop)
  WORKLOAD(host_loop_mapped)
  WORKLOAD(host_loop_in_flight)
  WORKLOAD(team_in_flight)
  WORKLOAD(kernel_in_flight)
  WORKLOAD(memory)
  WORKLOAD(memory_undefined)
  WORKLOAD(memory_of_100000_small)
  WORKLOAD(memory_of_1000_guarded)
}
