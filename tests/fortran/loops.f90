! Each way of sharing a loop runs every iteration once, on the device.
program loops
  use omp_lib
  implicit none
  integer, parameter :: n = 103
  integer :: hits(n), grid(7, 9), team_of(n), mirrored(n), i, j, total, most, teams, threads
  integer(8) :: k, wide
  logical :: on_host

  hits = 0; grid = 0; total = 0; most = 0; wide = 0
  !$omp target map(from: on_host)
  on_host = omp_is_initial_device()
  print '(a)', 'from a kernel'
  !$omp end target
  if (on_host) stop 1

  !$omp target teams distribute num_teams(5) reduction(+: total) map(from: team_of, teams)
  do i = 1, n
    hits(i) = hits(i) + 1
    team_of(i) = omp_get_team_num()
    if (i == 1) teams = omp_get_num_teams()
    total = total + i
  end do
  if (teams /= 5 .or. maxval(team_of) /= 4 .or. total /= n * (n + 1) / 2) stop 2

  !$omp target teams distribute parallel do num_teams(3) reduction(max: most) reduction(+: wide)
  do k = n, 1, -1
    hits(k) = hits(k) + 1
    most = max(most, int(k))
    wide = wide + k
  end do
  if (most /= n .or. wide /= total) stop 3

  !$omp target teams distribute parallel do collapse(2) num_teams(4)
  do j = 1, 9
    do i = 1, 7
      grid(i, j) = grid(i, j) + i * j
    end do
  end do
  if (sum(grid) /= 28 * 45) stop 4

  ! The second loop needs the barrier after the first.
  !$omp target parallel num_threads(3) map(from: mirrored, threads)
  !$omp do
  do i = 1, n
    hits(i) = hits(i) + i
  end do
  !$omp do
  do i = 1, n
    mirrored(i) = hits(n + 1 - i)
  end do
  !$omp single
  threads = omp_get_num_threads()
  !$omp end single
  !$omp end target parallel
  if (threads /= 3 .or. any(mirrored /= [(n + 3 - i, i = 1, n)])) stop 5

  !$omp target parallel do if(parallel: n < 0) map(from: threads)
  do i = 1, 1
    threads = omp_get_num_threads()
  end do
  if (threads /= 1) stop 6

  !$omp target teams distribute parallel do
  do i = 1, threads - 1
    hits(1) = -1
  end do
  if (hits(1) < 0) stop 7
end program
