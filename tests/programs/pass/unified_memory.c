// Under unified shared memory kernels use host data in place, unless it is mapped with `close`.
// not checked: it reads a stale copy, to see that nothing was copied
#include "check.h"
#pragma omp requires unified_shared_memory

#pragma omp begin declare target
int global = 1;
#pragma omp end declare target

struct node {
  int value;
  struct node *next;
};

int main(void) {
  struct node tail = {2, NULL}, *head = malloc(sizeof *head);
  *head = (struct node){1, &tail};
  global = 10;
#pragma omp target device(1)
  head->next->value += global++ + omp_get_device_num();
  CHECK(tail.value == 13 && global == 11);

  CHECK(omp_pause_resource_all(omp_pause_hard) == 0);

  int a[64] = {0};
#pragma omp target data map(to: a[0:8])
#pragma omp target teams distribute parallel for num_teams(5) map(to: a)
  for (int i = 0; i < 64; i++)
    a[i] = omp_get_num_teams();
  CHECK(a[63] == 5 && !PRESENT(a));

#pragma omp target data map(close, tofrom: a)
  {
#pragma omp target
    a[0] = 6;
    CHECK(a[0] == 5 && omp_get_mapped_ptr(a, 0) != a);
  }
  CHECK(a[0] == 6);

  int *block = omp_target_alloc(sizeof a, 0), flag = 0, *host_flag = &flag;
  CHECK(omp_target_memcpy(block, a, sizeof a, 0, 0, 0, HOST) == 0);
#pragma omp target is_device_ptr(block) nowait
  {
    while (!__atomic_load_n(host_flag, __ATOMIC_ACQUIRE))
      ;
    head->value = block[0];
  }
  __atomic_store_n(&flag, 1, __ATOMIC_RELEASE);
#pragma omp taskwait
  CHECK(head->value == 6);
  omp_target_free(block, 0);
}
