# Tests of the host library, through its C API.

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
file(GLOB suites CONFIGURE_DEPENDS *_test.cpp)
add_executable(host_library_test harness.cpp fixture.cpp numbers.cpp ${suites})
target_compile_features(host_library_test PRIVATE cxx_std_17)
target_compile_options(host_library_test PRIVATE -O1 -Wall -Wextra)
target_include_directories(host_library_test PRIVATE $<TARGET_PROPERTY:mublaslt_host,SOURCE_DIR>)
target_link_libraries(host_library_test PRIVATE mublaslt_host OpenMP::OpenMP_CXX Threads::Threads)

function(host_library_test name suites)
  add_test(NAME host.${name} COMMAND host_library_test ${suites})
  set_tests_properties(host.${name} PROPERTIES ENVIRONMENT "${ARGN}" TIMEOUT 300)
endfunction()

host_library_test(all "")
host_library_test(avx2 "int8;bf16;emulation;elementwise;thresholds;accuracy" ONEDNN_MAX_CPU_ISA=AVX2)
# The kernels that other architectures get, with neither library to help.
host_library_test(
  portable "products;int8;emulation;elementwise;thresholds;accuracy"
  ONEDNN_MAX_CPU_ISA=SSE41 MUBLASLT_ONEDNN_LIBRARY= MUBLASLT_OPENBLAS_LIBRARY=)

add_library(small_openblas MODULE small_openblas.cpp)
target_compile_features(small_openblas PRIVATE cxx_std_17)
target_compile_options(small_openblas PRIVATE -O1 -Wall -Wextra)
set_target_properties(small_openblas PROPERTIES CXX_VISIBILITY_PRESET default)
host_library_test(small_openblas openblas MUBLASLT_OPENBLAS_LIBRARY=$<TARGET_FILE:small_openblas>)

if(TARGET test_sdk_mublasLt)
  add_executable(test_sdk_check harness.cpp test_sdk_check.cpp)
  target_compile_features(test_sdk_check PRIVATE cxx_std_17)
  target_compile_options(test_sdk_check PRIVATE -O1 -Wall -Wextra)
  target_link_libraries(test_sdk_check PRIVATE test_sdk_mublasLt test_sdk_mtrtc test_sdk_musart test_sdk_musa)
  add_test(NAME host.test_sdk COMMAND test_sdk_check)
endif()
