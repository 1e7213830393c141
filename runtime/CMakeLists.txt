# The runtime. It builds alone, and needs no MLIR.
cmake_minimum_required(VERSION 3.24)
project(mublasltrt VERSION 0.2.0 LANGUAGES C CXX)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(MUBLASLTRT_INSTALL_DIR "" CACHE STRING
    "One folder, under the prefix, for all that the runtime installs; empty for lib and include")
set(MUBLASLTRT_BACKENDS "host;cuda;musa" CACHE STRING "The back ends to build, if their SDKs are found")
set(MUBLASLTRT_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")
option(MUBLASLTRT_BUILD_TESTS "Build the runtime's tests, and the musa back end on the test SDK" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
# -O3 would only slow the build: a call's time goes in the libraries.
set(optimization -O2)
if(MUBLASLTRT_SANITIZE)
  set(optimization -O1)
  add_compile_options(-fsanitize=${MUBLASLTRT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${MUBLASLTRT_SANITIZE})
endif()

set(runtime_dir ${CMAKE_CURRENT_SOURCE_DIR})
find_package(Threads REQUIRED)
find_package(Python COMPONENTS Interpreter QUIET)

function(mublasltrt_settings target)
  set_target_properties(
    ${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                         CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON)
  target_include_directories(${target} PRIVATE ${runtime_dir} ${runtime_dir}/include)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Werror=switch $<$<CONFIG:Release>:${optimization}>)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

# What the core and the back ends each have a copy of.
add_library(mublasltrt_support STATIC backends/kernel_tools.cpp support/array.cpp support/files.cpp support/scalar.cpp)
mublasltrt_settings(mublasltrt_support)

file(GLOB_RECURSE layers CONFIGURE_DEPENDS api/*.cpp instance/*.cpp matmul/*.cpp device/*.cpp)
add_library(mublasltrt SHARED ${layers} support/disjoint.cpp support/json.cpp support/lock.cpp support/status.cpp)
add_library(mublaslt::runtime ALIAS mublasltrt)
mublasltrt_settings(mublasltrt)
target_include_directories(mublasltrt PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated
                                      INTERFACE $<BUILD_INTERFACE:${runtime_dir}/include>)
target_link_libraries(mublasltrt PRIVATE mublasltrt_support)
# Its fork handlers and its threads' data outlive a dlclose.
target_link_options(mublasltrt PRIVATE LINKER:-z,nodelete)
set_target_properties(mublasltrt PROPERTIES EXPORT_NAME runtime)

if(MUBLASLTRT_INSTALL_DIR)
  set(library_dir ${MUBLASLTRT_INSTALL_DIR})
  set(include_dir ${MUBLASLTRT_INSTALL_DIR}/include)
else()
  set(library_dir ${CMAKE_INSTALL_LIBDIR})
  set(include_dir ${CMAKE_INSTALL_INCLUDEDIR})
endif()

include(cmake/KernelSources.cmake)
mublasltrt_embed_kernels()

include(cmake/Backends.cmake)
foreach(backend host cuda musa)
  set(why_not "")
  if(backend IN_LIST MUBLASLTRT_BACKENDS)
    cmake_language(CALL mublasltrt_find_${backend})
  else()
    set(why_not "MUBLASLTRT_BACKENDS does not list it")
  endif()
  set(why_no_${backend} "${why_not}")
  if(why_not)
    message(STATUS "mublaslt runtime: no ${backend} back end: ${why_not}")
  else()
    message(STATUS "mublaslt runtime: building the ${backend} back end")
    install(TARGETS mublasltrt_${backend} LIBRARY DESTINATION ${library_dir})
  endif()
endforeach()
configure_file(cmake/built_backends.h.in generated/built_backends.h @ONLY)

install(TARGETS mublasltrt EXPORT mublasltrt LIBRARY DESTINATION ${library_dir} INCLUDES DESTINATION ${include_dir})
install(FILES include/mublasltrt.h DESTINATION ${include_dir})
install(EXPORT mublasltrt NAMESPACE mublaslt:: FILE mublasltrtTargets.cmake DESTINATION ${library_dir}/cmake/mublasltrt)
write_basic_package_version_file(mublasltrtConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/mublasltrtConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/mublasltrtConfigVersion.cmake
        DESTINATION ${library_dir}/cmake/mublasltrt)

if(MUBLASLTRT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
