! Allocatable, pointer and assumed-shape arrays, derived types and module variables.
module fields
  implicit none
  type field
    integer :: n
    real, allocatable :: values(:)
  end type
  real :: factor = 2
  real, allocatable :: table(:)
  !$omp declare target(factor, table)
contains
  real function scaled(x)
    !$omp declare target
    real, intent(in) :: x
    scaled = factor * x
  end function

  subroutine scale(x)
    real :: x(:, :)
    integer :: i, j
    !$omp target teams distribute parallel do collapse(2)
    do j = 1, size(x, 2)
      do i = 1, size(x, 1)
        x(i, j) = scaled(x(i, j))
      end do
    end do
  end subroutine
end module

program data
  use fields
  implicit none
  real, allocatable :: a(:, :), b(:, :)
  real, target :: storage(20)
  real, pointer :: p(:)
  real :: scratch(4), total
  type(field) :: f
  integer :: i, step

  factor = 3
  !$omp target update to(factor)
  do step = 1, 2
    allocate(a(-1:step, 5), b(-1:step, 5))
    a = 1
    call scale(a)
    !$omp target map(to: a) map(from: b)
    b = a
    !$omp end target
    if (any(b /= 3)) stop 1
    deallocate(a, b)
  end do

  storage = 1
  p => storage(6:15)
  !$omp target data map(tofrom: p)
  !$omp target teams distribute parallel do
  do i = 1, 10
    p(i) = i
  end do
  !$omp end target data
  if (sum(storage) /= 65) stop 2

  f%n = 8
  allocate(f%values(f%n), table(f%n))
  call random_number(table)
  table = table + 1
  !$omp target enter data map(always, to: table)
  !$omp target map(to: f%n) map(from: f%values)
  do i = 1, f%n
    f%values(i) = table(i)
  end do
  !$omp end target
  !$omp target exit data map(delete: table)
  if (any(f%values /= table)) stop 3

  ! The private copies start from bytes that nobody has written.
  !$omp target map(alloc: scratch) map(from: total)
  !$omp parallel firstprivate(scratch) num_threads(1)
  scratch = 2
  total = sum(scratch)
  !$omp end parallel
  !$omp end target
  if (total /= 8) stop 4
end program
