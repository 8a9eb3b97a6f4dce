! gfortran's omp_lib, with the device memory routines that it lacks. Use it in place of omp_lib.
!
!   gfortran -fopenmp offsim_omp_lib.F90 app.f90 -L/usr/lib/llvm-22/lib -lomptarget -lomp
module offsim_omp_lib
  use omp_lib
  implicit none

  interface
#if defined(__GFORTRAN__) && __GNUC__ < 13
    function omp_target_is_accessible(ptr, size, device_num) bind(c)
      use, intrinsic :: iso_c_binding, only: c_int, c_ptr, c_size_t
      integer(c_int) :: omp_target_is_accessible
      type(c_ptr), value :: ptr
      integer(c_size_t), value :: size
      integer(c_int), value :: device_num
    end function

    function omp_get_mapped_ptr(ptr, device_num) bind(c)
      use, intrinsic :: iso_c_binding, only: c_int, c_ptr
      type(c_ptr) :: omp_get_mapped_ptr
      type(c_ptr), value :: ptr
      integer(c_int), value :: device_num
    end function

    function omp_target_memcpy_async(dst, src, length, dst_offset, src_offset, &
        dst_device_num, src_device_num, depobj_count, depobj_list) bind(c)
      use, intrinsic :: iso_c_binding, only: c_int, c_ptr, c_size_t
      import :: omp_depend_kind
      integer(c_int) :: omp_target_memcpy_async
      type(c_ptr), value :: dst, src
      integer(c_size_t), value :: length, dst_offset, src_offset
      integer(c_int), value :: dst_device_num, src_device_num, depobj_count
      integer(omp_depend_kind), optional :: depobj_list(*)
    end function

    function omp_target_memcpy_rect_async(dst, src, element_size, num_dims, volume, &
        dst_offsets, src_offsets, dst_dimensions, src_dimensions, &
        dst_device_num, src_device_num, depobj_count, depobj_list) bind(c)
      use, intrinsic :: iso_c_binding, only: c_int, c_ptr, c_size_t
      import :: omp_depend_kind
      integer(c_int) :: omp_target_memcpy_rect_async
      type(c_ptr), value :: dst, src
      integer(c_size_t), value :: element_size
      integer(c_int), value :: num_dims, dst_device_num, src_device_num, depobj_count
      integer(c_size_t), intent(in) :: volume(*), dst_offsets(*), src_offsets(*)
      integer(c_size_t), intent(in) :: dst_dimensions(*), src_dimensions(*)
      integer(omp_depend_kind), optional :: depobj_list(*)
    end function
#endif

#if defined(__GFORTRAN__) && __GNUC__ < 16
    function omp_target_memset(ptr, val, count, device_num) bind(c)
      use, intrinsic :: iso_c_binding, only: c_int, c_ptr, c_size_t
      type(c_ptr) :: omp_target_memset
      type(c_ptr), value :: ptr
      integer(c_int), value :: val, device_num
      integer(c_size_t), value :: count
    end function

    function omp_target_memset_async(ptr, val, count, device_num, depobj_count, depobj_list) bind(c)
      use, intrinsic :: iso_c_binding, only: c_int, c_ptr, c_size_t
      import :: omp_depend_kind
      type(c_ptr) :: omp_target_memset_async
      type(c_ptr), value :: ptr
      integer(c_int), value :: val, device_num, depobj_count
      integer(c_size_t), value :: count
      integer(omp_depend_kind), optional :: depobj_list(*)
    end function
#endif
  end interface
end module
