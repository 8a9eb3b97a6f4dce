! expect: uninitialized-read
program accumulates_into_from
  implicit none
  real :: sums(8)

  sums = 0
  !$omp target map(from: sums)
  sums(1) = sums(1) + 1 ! <- here
  !$omp end target
end program
