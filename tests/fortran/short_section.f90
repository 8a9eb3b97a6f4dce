! expect: out-of-bounds
program short_section
  implicit none
  real, allocatable :: cells(:)
  integer :: i

  allocate(cells(100))
  !$omp target teams distribute map(from: cells(1:99))
  do i = 1, 100
    cells(i) = i ! <- here
  end do
end program
