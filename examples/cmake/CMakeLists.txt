# An ordinary project, which knows nothing of offsim. Its tests `total` and `ranks` have a bug that
# shows only on a GPU. docs/ci.md says how to run it.
cmake_minimum_required(VERSION 3.20)
project(field C)
enable_testing()
find_package(OpenMP REQUIRED)
find_package(MPI REQUIRED)

add_library(field SHARED field.c)
target_link_libraries(field PRIVATE OpenMP::OpenMP_C)

foreach(name scale total)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} field)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()

add_test(NAME without_openmp COMMAND ${CMAKE_COMMAND} -E true)

add_executable(test_ranks test_ranks.c)
target_link_libraries(test_ranks field MPI::MPI_C)
add_test(NAME ranks COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:test_ranks>)
# Open MPI would refuse three ranks on two cores.
set_tests_properties(ranks PROPERTIES ENVIRONMENT OMPI_MCA_rmaps_base_oversubscribe=1)
