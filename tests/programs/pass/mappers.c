// Mappers nest, apply modifiers to their components, balance their counts, and work on arrays
// long enough for the compiler's parent index to wrap.
#include "check.h"

typedef struct {
  int length;
  int *values;
} Row;
#pragma omp declare mapper(Row r) map(r, r.values[0:r.length])
#pragma omp declare mapper(only_values: Row r) map(r.values[0:r.length])

typedef struct {
  int count;
  Row *rows;
} Table;
#pragma omp declare mapper(Table t) map(t, t.rows[0:t.count])

enum { MANY = 30000 };

int main(void) {
  Table table = {MANY, malloc(MANY * sizeof(Row))};
  Row *rows = table.rows;
  for (int i = 0; i < MANY; i++)
    rows[i] = (Row){i % 3, i % 3 ? calloc(2, sizeof(int)) : NULL};

#pragma omp target map(tofrom: table)
  for (int i = 0; i < table.count; i++) {
    CHECK((table.rows[i].values == NULL) == (i % 3 == 0));
    for (int k = 0; k < table.rows[i].length; k++)
      table.rows[i].values[k] = i + k;
  }
  CHECK(table.rows == rows && !PRESENT(&table) && !PRESENT(rows));
  for (int i = 2; i < MANY; i += 3)
    CHECK(rows[i].values[1] == i + 1 && !PRESENT(rows[i].values));

  Row row = rows[2];
#pragma omp target enter data map(to: row)
#pragma omp target enter data map(to: row)
  row.values[0] = 10;
#pragma omp target map(always, tofrom: row)
  row.values[0] += 1;
  CHECK(row.values[0] == 11);
  row.values[0] = 20;
#pragma omp target update to(row)
#pragma omp target map(present, alloc: row)
  row.values[0] += 1;
#pragma omp target update from(row)
  CHECK(row.values[0] == 21);
#pragma omp target exit data map(delete: row)
  CHECK(!PRESENT(&row) && !PRESENT(row.values));

#pragma omp target data map(mapper(only_values), to: row)
  CHECK(PRESENT(row.values) && !PRESENT(&row.length));
#pragma omp target map(rows[5:0])
  {}
}
