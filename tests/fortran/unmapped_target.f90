! expect: host-memory-on-device
! A C pointer is copied as it is, and what it points to stays on the host.
program unmapped_target
  use iso_c_binding
  implicit none
  real, target :: cells(100)
  real, pointer :: view(:)
  type(c_ptr) :: address

  address = c_loc(cells)
  nullify(view)
  !$omp target map(to: address)
  call c_f_pointer(address, view, [100])
  view(1) = 1 ! <- here
  !$omp end target
end program
