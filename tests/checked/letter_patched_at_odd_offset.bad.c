// expect: stale-on-device
// Changes three letters of a mapped text and counts the capitals on the device.
int main(void) {
  char text[] = "a quiet line of text";
  int capitals = 0;

#pragma omp target data map(to: text)
  {
    text[3] = 'U';
    text[4] = 'I';
    text[5] = 'E';
#pragma omp target update to(text[3:2])

#pragma omp target map(tofrom: capitals)
    for (unsigned i = 0; i < sizeof text; i++) {
      char c = text[i]; // <- here
      capitals += c >= 'A' && c <= 'Z';
    }
  }
  return capitals != 3;
}
