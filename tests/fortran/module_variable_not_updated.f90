! expect: stale-on-device
module settings
  real :: step = 1
  !$omp declare target(step)
end module

program module_variable_not_updated
  use settings
  implicit none
  real :: seen

  step = 0.5
  !$omp target map(from: seen)
  seen = step ! <- here
  !$omp end target
end program
