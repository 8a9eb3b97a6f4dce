// Values that stay on the device between `field_open` and `field_close`.
void field_open(double *values, int n);
void field_close(double *values, int n);
void field_scale(double *values, int n, double factor);
double field_total(const double *values, int n);
