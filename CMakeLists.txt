cmake_minimum_required(VERSION 3.26)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo")
project(nock VERSION 0.1.0 LANGUAGES CXX)

option(NOCK_BUILD_TESTS "Build the C++ tests, which need GoogleTest" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# GCC 12 reports overlaps that cannot happen in std::string's operator+.
add_compile_options(-Wall -Wextra $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# Finds a Python package without importing it: importing tvm_ffi would import torch.
function(find_python_package package folder)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "from importlib.util import find_spec; print(find_spec('${package}').origin)"
    OUTPUT_VARIABLE origin COMMAND_ERROR_IS_FATAL ANY)
  cmake_path(GET origin PARENT_PATH ${folder})
  return(PROPAGATE ${folder})
endfunction()
find_python_package(tvm_ffi tvm_ffi_folder)
find_python_package(nanobind nanobind_folder)
find_package(nanobind CONFIG REQUIRED HINTS "${nanobind_folder}/cmake")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(nock SHARED ${sources})
target_include_directories(nock PUBLIC src include)
target_include_directories(nock SYSTEM PUBLIC "${tvm_ffi_folder}/include")
target_compile_definitions(nock PUBLIC NOCK_VERSION="${PROJECT_VERSION}")
target_compile_options(nock PRIVATE -fno-semantic-interposition)
target_link_options(nock PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
target_link_libraries(nock PRIVATE OpenSSL::Crypto PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
install(TARGETS nock LIBRARY DESTINATION nock/lib)

# Generated code finds its headers at ../include from libnock.so, here as in the installed package.
set_target_properties(nock PROPERTIES LIBRARY_OUTPUT_DIRECTORY lib)
configure_file("${tvm_ffi_folder}/include/dlpack/dlpack.h" include/dlpack/dlpack.h COPYONLY)
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/include/nock" "${PROJECT_BINARY_DIR}/include/nock" SYMBOLIC)
install(DIRECTORY include/nock "${PROJECT_BINARY_DIR}/include/dlpack" DESTINATION nock/include)

file(GLOB bindings CONFIGURE_DEPENDS python/bindings/*.cpp)
nanobind_add_module(_native NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${bindings})
target_include_directories(_native PRIVATE python/nock)
target_compile_options(_native PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(_native PRIVATE nock)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS _native LIBRARY DESTINATION nock)

if(NOCK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
