program sample
  use omp_lib
  logical :: on_host(1)
  on_host(1) = .true.
#ifdef BUG
  !$omp target map(to: on_host)
#else
  !$omp target map(tofrom: on_host)
#endif
  on_host(1) = omp_is_initial_device()
  !$omp end target
  if (on_host(1)) stop 1
end program
