// Fills a device block of 13 bytes a word at a time.
#include <omp.h>

int main() {
  const int dev = omp_get_default_device();
  const int bytes = 13, words = (bytes + 3) / 4;
  void *block = omp_target_alloc(4 * words, dev);
  auto *word = static_cast<unsigned *>(block);

#pragma omp target is_device_ptr(word)
  for (int i = 0; i < words; i++)
    word[i] = 0x01010101u * (i + 1);

  char result[bytes];
  if (omp_target_memcpy(result, block, bytes, 0, 0, omp_get_initial_device(), dev))
    return 2;
  omp_target_free(block, dev);

  int wrong = 0;
  for (int i = 0; i < bytes; i++)
    wrong += result[i] != i / 4 + 1;
  return wrong != 0;
}
