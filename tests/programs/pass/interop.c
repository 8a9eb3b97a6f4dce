// An interop object describes its device, and its construct waits for its dependences.
#include "check.h"
#include <unistd.h>

int main(void) {
  int done = 0, result;
  omp_interop_t object = omp_interop_none;
  omp_get_interop_int(object, omp_ipr_device_num, &result);
  CHECK(result == omp_irc_empty);

#pragma omp target map(from: done) depend(out: done) nowait
  usleep(50000), done = 1;
#pragma omp interop init(targetsync: object) device(1) depend(in: done)
  CHECK(done && object != omp_interop_none);
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, &result) == 1 && result == omp_irc_success);
  CHECK(omp_get_interop_ptr(object, omp_ipr_targetsync, NULL));
  CHECK(!strcmp(omp_get_interop_str(object, omp_ipr_fr_name, NULL), "offsim"));
  CHECK(!omp_get_interop_ptr(object, omp_ipr_fr_id, &result) && result == omp_irc_type_int);
  CHECK(!omp_get_interop_int(object, (omp_interop_property_t)-20, &result) && result == omp_irc_out_of_range);
  CHECK(!strcmp(omp_get_interop_name(object, omp_ipr_vendor), "vendor"));
  CHECK(omp_get_interop_type_desc(object, omp_ipr_device) && omp_get_interop_rc_desc(object, omp_irc_empty));
#pragma omp interop use(object)
#pragma omp interop destroy(object)
  CHECK(object == omp_interop_none);
}
