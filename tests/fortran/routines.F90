! Calls each device memory routine. gfortran builds it too, and has the `depobj` directive.
program routines
#ifdef __GFORTRAN__
  use offsim_omp_lib
#else
  use omp_lib
#endif
  use iso_c_binding
  implicit none
  integer(c_size_t), parameter :: bytes = 48, zero = 0, word = 4
  integer(c_size_t), parameter :: volume(2) = [2, 2], origin(2) = 0, corner(2) = 1, extents(2) = [3, 4]
  integer(c_int), target :: sent(4, 3), got(4, 3)
  integer(omp_depend_kind) :: objects(2)
  type(c_ptr) :: block
  integer :: host, i, count

  host = omp_get_initial_device()
  call expect(omp_get_num_devices() == 2, 'devices')
  sent = reshape([(i, i = 1, 12)], [4, 3])
  block = omp_target_alloc(bytes, 0)
  call expect(omp_target_is_accessible(block, bytes, 0) /= 0, 'accessible')
  call expect(omp_target_is_accessible(c_loc(sent), bytes, 0) == 0, 'not accessible')

  call expect(omp_target_memcpy(block, c_loc(sent), bytes, zero, zero, 0, host) == 0, 'memcpy')
  call expect(c_associated(omp_target_memset(block, 0, word, 0), block), 'memset')
  got = -1
  call expect(omp_target_memcpy_rect(c_loc(got), block, word, 2, volume, origin, corner, &
      extents, extents, host, 0) == 0, 'memcpy_rect')
  call expect(all(got(1:2, 1:2) == sent(2:3, 2:3)) .and. got(3, 1) == -1, 'rectangle')

  call expect(omp_target_memcpy_async(c_loc(got), block, bytes, zero, zero, host, 0, 0) == 0, 'no list')
  !$omp taskwait
  call expect(got(1, 1) == 0 .and. got(4, 3) == 12, 'memcpy_async')

#ifdef __GFORTRAN__
  !$omp depobj(objects(1)) depend(inout: got)
  !$omp depobj(objects(2)) depend(in: sent)
  count = 1
#else
  count = 0
#endif
  call expect(c_associated(omp_target_memset_async(block, 255, bytes, 0, count, objects)), 'memset_async')
  if (count == 0) then
    !$omp taskwait
  end if
  call expect(omp_target_memcpy_rect_async(c_loc(got), block, word, 2, volume, corner, origin, &
      extents, extents, host, 0, 2 * count, objects) == 0, 'memcpy_rect_async')
  !$omp taskwait
  call expect(all(got(2:3, 2:3) == -1) .and. got(4, 3) == 12, 'order')

  call expect(omp_target_is_present(c_loc(sent), 0) == 0, 'absent')
  call expect(omp_target_associate_ptr(c_loc(sent), block, bytes, zero, 0) == 0, 'associate')
  call expect(omp_target_is_present(c_loc(sent), 0) /= 0, 'present')
  call expect(c_associated(omp_get_mapped_ptr(c_loc(sent), 0), block), 'mapped')
  call expect(omp_target_disassociate_ptr(c_loc(sent), 0) == 0, 'disassociate')
  call expect(.not. c_associated(omp_get_mapped_ptr(c_loc(sent), 0)), 'unmapped')
  call omp_target_free(block, 0)
contains
  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop what
  end subroutine
end program
