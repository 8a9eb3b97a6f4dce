// Each side's pointer stays right through every copy of the struct that holds it.
#include "check.h"

struct list {
  int length;
  int *values;
  struct list *next;
};

int *global;

int main(void) {
  int first[4] = {1, 2, 3, 4}, second[4] = {5, 6, 7, 8};
  struct list tail = {4, second, NULL}, head = {4, first, &tail};

#pragma omp target map(head, head.values[1:2])
  head.values[2] += head.values[1], head.length = 3;
  CHECK(head.values == first && first[2] == 5 && head.length == 3);

#pragma omp target enter data map(to: head)
#pragma omp target enter data map(to: head.values[0:4])
#pragma omp target enter data map(to: head.next[0:1])
#pragma omp target enter data map(to: head.next->values[0:4])
  head.length = 2;
#pragma omp target update to(head)
#pragma omp target map(always, tofrom: head)
  head.values[0] = head.next->values[3] * head.length++;
#pragma omp target update from(head, tail)
  CHECK(head.values == first && head.next == &tail && tail.values == second && head.length == 3);
#pragma omp target exit data map(release: head.next->values[0:4])
#pragma omp target exit data map(release: head.next[0:1])
#pragma omp target exit data map(from: head.values[0:4])
#pragma omp target exit data map(from: head)
  CHECK(first[0] == 16 && head.values == first && !PRESENT(&head) && !PRESENT(&tail));

  // A pointer follows its data to a new mapping.
#pragma omp target data map(to: head)
  for (int round = 0; round < 2; round++) {
    head.values = round ? second : first;
#pragma omp target map(head.values[0:4])
    head.values[1] = -1 - round;
  }
  CHECK(first[1] == -1 && second[1] == -2);

  global = first;
#pragma omp target map(global[1:3])
  global[3] = 40;
  CHECK(global == first && first[3] == 40 && !PRESENT(&global));

  int *rows[2] = {first, second}, **matrix = rows;
#pragma omp target data map(to: matrix[0:2])
#pragma omp target data map(matrix[0][0:4])
#pragma omp target data map(matrix[1][0:4])
#pragma omp target
  matrix[1][0] = matrix[0][3];
  CHECK(second[0] == 40 && rows[0] == first);
}
