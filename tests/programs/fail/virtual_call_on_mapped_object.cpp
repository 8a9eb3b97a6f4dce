// expect: host-memory-on-device
// A mapped object still points to the host's virtual table.
struct Shape {
  virtual int corners() const { return 0; }
};

int main() {
  Shape *shape = new Shape;
  int corners;
#pragma omp target map(to: shape[0:1]) map(from: corners)
  corners = shape->corners(); // <- here
  return corners;
}
