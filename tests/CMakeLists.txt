include(CheckCXXSourceRuns)
find_package(GTest REQUIRED)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.cpp)
file(GLOB_RECURSE kernel_tests CONFIGURE_DEPENDS kernel/*_test.cpp)
list(REMOVE_ITEM tests ${kernel_tests})

if(tests)
  add_executable(nock_test ${tests})
  target_include_directories(nock_test PRIVATE .)
  # The code under test is in libnock.so, so optimising these files would only cost build time.
  target_compile_options(nock_test PRIVATE -O0)
  target_link_libraries(nock_test PRIVATE nock GTest::gmock_main)
  add_test(NAME nock_test COMMAND nock_test)
endif()

# Tests the kernel headers with the flags that generated code is built with, plus any given here.
function(add_kernel_test name)
  add_executable(${name} ${kernel_tests})
  target_include_directories(${name} PRIVATE . ../include)
  target_compile_options(${name} PRIVATE -O2 -ffp-contract=off -fno-math-errno -fwrapv
                                         -fno-strict-aliasing -Wno-psabi ${ARGN})
  target_link_libraries(${name} PRIVATE GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

if(kernel_tests AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_kernel_test(kernel_test -march=x86-64)
  # clang-tidy checks a file once for each compile command, and once is enough.
  set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
  foreach(level v3 v4)
    add_kernel_test(kernel_test_${level} -march=x86-64-${level})
    check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"x86-64-${level}\"); }"
                          host_runs_${level})
    set_tests_properties(kernel_test_${level} PROPERTIES DISABLED $<NOT:$<BOOL:${host_runs_${level}}>>)
  endforeach()
elseif(kernel_tests)
  add_kernel_test(kernel_test)
endif()
