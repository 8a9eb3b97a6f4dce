// expect: leak
// Data is entered twice and left once.
static double field[100];

int main(void) {
#pragma omp target enter data map(to: field) // <- here
#pragma omp target enter data map(to: field)
#pragma omp target exit data map(release: field)
}
