cmake_minimum_required(VERSION 3.24)
project(mublaslt-mlir VERSION 0.2.0 LANGUAGES C CXX)

option(MUBLASLT_BUILD_DIALECT "Build the dialect and its plugin for mlir-opt" ON)
option(MUBLASLT_BUILD_RUNTIME "Build the runtime and its back ends" ON)
option(MUBLASLT_BUILD_PYTHON "Build the native parts of the Python packages" ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Every part finds its dependencies in this Python's packages.
find_package(Python 3.10 COMPONENTS Interpreter)

if(MUBLASLT_BUILD_DIALECT)
  add_subdirectory(dialect)
endif()

if(MUBLASLT_BUILD_DIALECT OR MUBLASLT_BUILD_PYTHON)
  # From this list the plugin registers the passes without starting Python.
  install(FILES passes/passes.json DESTINATION mublaslt_dialect/_native)
endif()

if(MUBLASLT_BUILD_RUNTIME)
  if(MUBLASLT_BUILD_PYTHON)
    set(MUBLASLTRT_INSTALL_DIR mublaslt_mlir/_native CACHE STRING "Where the runtime is installed")
  endif()
  enable_testing()
  add_subdirectory(runtime)
endif()

if(MUBLASLT_BUILD_PYTHON)
  add_subdirectory(python/native)
  # The kernels that the passes generate start with the runtime's conversions.
  install(FILES runtime/device/kernels/conversions.cuh DESTINATION mublaslt_passes/_native)
endif()
