# A stand-in for the MUSA SDK that runs on the CPU, for testing the musa back
# end. Add it after host/. The tree is at MUBLASLT_TEST_SDK_DIR, and its headers
# exist as soon as this file has run.

set(MUBLASLT_TEST_SDK_DIR ${CMAKE_CURRENT_BINARY_DIR}/musa CACHE INTERNAL "The test SDK's tree")
cmake_path(SET host NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../host)
set(private_headers ${CMAKE_CURRENT_BINARY_DIR}/private)

include(headers.cmake)
write_headers(${host} ${MUBLASLT_TEST_SDK_DIR}/include ${private_headers})

function(test_sdk_library name)
  add_library(test_sdk_${name} SHARED ${ARGN})
  set_target_properties(
    test_sdk_${name}
    PROPERTIES OUTPUT_NAME ${name}
               LIBRARY_OUTPUT_DIRECTORY ${MUBLASLT_TEST_SDK_DIR}/lib
               CXX_VISIBILITY_PRESET default
               INSTALL_RPATH $ORIGIN
               BUILD_WITH_INSTALL_RPATH ON)
  target_compile_features(test_sdk_${name} PRIVATE cxx_std_17)
  target_compile_options(test_sdk_${name} PRIVATE -O1 -Wall -Wextra)
  target_include_directories(test_sdk_${name} BEFORE PRIVATE ${private_headers} ${host})
  target_include_directories(test_sdk_${name} PUBLIC ${MUBLASLT_TEST_SDK_DIR}/include)
endfunction()

test_sdk_library(musa src/blocks.cpp src/device.cpp src/musa.cpp)
set_target_properties(test_sdk_musa PROPERTIES SOVERSION 1)
target_link_libraries(test_sdk_musa PRIVATE ${CMAKE_DL_LIBS})
# Sanitizers and shadow stacks cannot follow a switch between fibers.
set_source_files_properties(src/blocks.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-fcf-protection=none")

test_sdk_library(musart src/musart.cpp)
target_link_libraries(test_sdk_musart PRIVATE test_sdk_musa)

test_sdk_library(mtrtc src/mtrtc.cpp)
target_link_libraries(test_sdk_mtrtc PRIVATE mublasltrt_support)
target_include_directories(test_sdk_mtrtc PRIVATE ..)
target_compile_definitions(test_sdk_mtrtc PRIVATE TEST_SDK_COMPILER="${CMAKE_CXX_COMPILER}")

get_target_property(api_sources mublaslt_host SOURCES)
list(TRANSFORM api_sources PREPEND ${host}/)
set_source_files_properties(
  ${api_sources} PROPERTIES COMPILE_DEFINITIONS "mublasLtCreate=hostCreate;mublasLtMatmul=hostMatmul")
test_sdk_library(mublasLt src/mublaslt.cpp ${api_sources})
target_link_libraries(test_sdk_mublasLt PRIVATE mublaslt_host_core test_sdk_musa)

test_sdk_library(mublas src/mublas.cpp)
target_link_libraries(test_sdk_mublas PRIVATE test_sdk_mublasLt)
