#include "field.h"

void field_open(double *values, int n) {
#pragma omp target enter data map(to : values[0 : n])
}

void field_close(double *values, int n) {
#pragma omp target exit data map(from : values[0 : n])
}

void field_scale(double *values, int n, double factor) {
#pragma omp target teams distribute parallel for map(tofrom : values[0 : n])
  for (int i = 0; i < n; i++)
    values[i] *= factor;
}

// The bug: while the field is open, the newest values are on the device.
double field_total(const double *values, int n) {
  double total = 0;
  for (int i = 0; i < n; i++)
    total += values[i];
  return total;
}
