! expect: stale-on-host
! Fortran's runtime does the reading, and the map is implicit.
program printed_without_update
  implicit none
  real, allocatable :: cells(:)

  allocate(cells(10))
  cells = 0
  !$omp target data map(tofrom: cells)
  !$omp target
  cells(5) = 1
  !$omp end target
  print *, cells(1:9:2) ! <- here
  !$omp end target data
end program
