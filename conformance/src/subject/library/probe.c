#include <stddef.h>

/* The runtime passes every kernel a hidden first argument. Volatile, so that a probe that changes
   nothing still reads and writes each byte. */
void offsim_probe(void *hidden, const volatile unsigned char *from, volatile unsigned char *to,
                  size_t len, size_t add) {
  (void)hidden;
  for (size_t i = 0; i < len; i++)
    to[i] = (unsigned char)(from[i] + add);
}
