#include "field.h"

int main(void) {
  double values[] = {1, 2, 3};
  field_open(values, 3);
  field_scale(values, 3, 2);
  double total = field_total(values, 3);
  field_close(values, 3);
  return total <= 0;
}
