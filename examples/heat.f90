! A correct Fortran program: heat spreads along a rod, with the data kept on the device.
program heat
  implicit none
  integer, parameter :: n = 1000
  real, allocatable :: now(:), next(:)
  integer :: i, step

  allocate(now(n), next(n))
  now = 0
  now(n / 2) = 1
  !$omp target data map(tofrom: now) map(alloc: next)
  do step = 1, 10
    !$omp target teams distribute parallel do
    do i = 2, n - 1
      next(i) = (now(i - 1) + 2 * now(i) + now(i + 1)) / 4
    end do
    !$omp target teams distribute parallel do
    do i = 2, n - 1
      now(i) = next(i)
    end do
  end do
  !$omp end target data
  print '(a, f4.2)', 'total heat: ', sum(now)
end program
