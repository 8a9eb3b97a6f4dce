! Deferred regions that are ordered, with the routines of Fortran's runtime around them.
program deferred
  implicit none
  real(8), allocatable :: a(:), b(:), c(:)
  character(40) :: text
  integer :: i

  allocate(a(50), b(50))
  a = 1
  !$omp target map(tofrom: a) depend(out: a) nowait
  do i = 1, 50
    a(i) = a(i) + i
  end do
  !$omp end target
  !$omp target map(to: a) map(from: b) depend(in: a) nowait
  do i = 1, 50
    b(i) = 2 * a(i)
  end do
  !$omp end target
  !$omp taskwait
  c = b
  if (maxloc(c, 1) /= 50 .or. dot_product(a, c) <= 0) stop 1

  ! Input replaces what is stale.
  !$omp target map(to: a)
  a(1) = -1
  a(3) = -1
  !$omp end target
  text = '7 9'
  read(text, *) a(1:3:2)
  if (a(1) + a(3) /= 16) stop 2
end program
