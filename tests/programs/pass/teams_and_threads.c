// Inside a kernel, the numbers are the device's and not those of the thread that launched it.
#include "check.h"

enum { TEAMS = 300, N = 1001 };

int main(void) {
  int host = HOST, ran[TEAMS] = {0}, hits[N] = {0};
  CHECK(omp_get_num_devices() == 2 && host == 2 && omp_get_device_num() == host);
  omp_set_num_threads(1);

#pragma omp parallel num_threads(2)
  {
    int device = omp_get_thread_num();
#pragma omp target device(device)
    {
      CHECK(!omp_is_initial_device() && omp_get_device_num() == device && omp_get_initial_device() == host);
      CHECK(omp_get_level() == 0 && omp_get_thread_num() == 0 && omp_get_num_teams() == 1 && omp_get_max_threads() > 1);
#pragma omp parallel num_threads(4)
      CHECK(omp_get_num_threads() == 4 && omp_get_device_num() == device);
      omp_set_num_threads(1);
    }
  }
#pragma omp target nowait
  CHECK(omp_get_level() == 0 && omp_get_max_threads() > 1);
#pragma omp taskwait

#pragma omp target teams num_teams(TEAMS) thread_limit(3)
#pragma omp parallel num_threads(8)
  {
    CHECK(omp_get_num_teams() == TEAMS && omp_get_thread_limit() == 3);
#pragma omp atomic
    ran[omp_get_team_num()]++;
  }
  for (int team = 0; team < TEAMS; team++)
    CHECK(ran[team] == 3);

  long sum = 0, last = 0;
#pragma omp target teams distribute parallel for num_teams(7) reduction(+: sum) lastprivate(last) map(last)
  for (long i = 0; i < N; i++)
    sum += last = i, hits[i]++;
#pragma omp target teams distribute parallel for num_teams(7) dist_schedule(static, 16) schedule(dynamic)
  for (unsigned i = 0; i < N; i++)
    hits[i]++;
#pragma omp target teams distribute num_teams(2000)
  for (int i = N - 1; i >= 0; i--)
    hits[i]++;
  CHECK(sum == N * (N - 1) / 2 && last == N - 1);
  for (int i = 0; i < N; i++)
    CHECK(hits[i] == 3);

  int on_host = 0;
#pragma omp target device(host) map(from: on_host)
  on_host = omp_is_initial_device();
  CHECK(on_host);
}
