// Starts a kernel and the download of its result without waiting for either.
enum { N = 256 };
static float wave[N];

int main(void) {
#pragma omp target enter data map(to: wave)

#pragma omp target nowait depend(out: wave)
  for (int i = 0; i < N; i++)
    wave[i] = i + 0.25f;

#pragma omp target update from(wave) nowait depend(inout: wave)
#pragma omp taskwait

  int wrong = 0;
  for (int i = 0; i < N; i++)
    wrong += wave[i] != i + 0.25f;
#pragma omp target exit data map(release: wave)
  return wrong != 0;
}
