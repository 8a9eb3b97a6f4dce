// expect: stale-on-device
// A class that lives on the device has a setter for its step size.
class Stepper {
  double step = 1;
  double position[16] = {};

public:
  Stepper() {
#pragma omp target enter data map(to: this[0:1])
  }
  ~Stepper() {
#pragma omp target exit data map(release: this[0:1])
  }
  void set_step(double value) {
    step = value;
  }
  double advance() {
    double last;
#pragma omp target map(from: last)
    {
      for (int i = 0; i < 16; i++)
        position[i] += step; // <- here
      last = position[15];
    }
    return last;
  }
};

int main() {
  Stepper stepper;
  int wrong = stepper.advance() != 1;
  stepper.set_step(0.5);
  wrong += stepper.advance() != 1.5;
  return wrong != 0;
}
