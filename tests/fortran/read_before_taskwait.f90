! expect: unsynchronized-access
program read_before_taskwait
  implicit none
  real :: cells(8)

  cells = 0
  !$omp target nowait
  cells(2) = 1
  !$omp end target
  print *, sum(cells) ! <- here
  !$omp taskwait
end program
