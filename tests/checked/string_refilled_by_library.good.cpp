// A kernel uses its copy of a line as scratch space. The next line is the same.
#include <sstream>
#include <string>

int main() {
  const std::string text(40, 'a');
  std::istringstream input(text + "\n" + text + "\n");
  int wrong = 0;
  for (std::string line; std::getline(input, line);) {
    char *p = line.data();
    int len = line.size(), sum = 0;
    wrong += p[0] != 'a';
#pragma omp target map(to: p[0:len]) map(tofrom: sum)
    for (int i = 0; i < len; i++)
      sum += p[i] -= 'a' - 1;
    wrong += sum != len;
  }
  return wrong != 0;
}
