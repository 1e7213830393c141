# The path of a call from Python. It links to nothing and also builds alone.
cmake_minimum_required(VERSION 3.20)
project(mublaslt_python_native LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# A module built against NumPy 2's headers also loads under NumPy 1.26.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

Python_add_library(mublaslt_python_call MODULE WITH_SOABI
  arrays.cpp caller.cpp exit.cpp module.cpp results.cpp)
set_target_properties(mublaslt_python_call PROPERTIES
  OUTPUT_NAME call
  CXX_STANDARD 17
  CXX_STANDARD_REQUIRED ON
  CXX_VISIBILITY_PRESET hidden)
target_include_directories(mublaslt_python_call PRIVATE ../../runtime/include)
target_include_directories(mublaslt_python_call SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_compile_options(mublaslt_python_call PRIVATE -Wall -Wextra)

install(TARGETS mublaslt_python_call LIBRARY DESTINATION mublaslt_mlir/_native)
# Python reads the ABI's numbers and types from the header.
install(FILES ../../runtime/include/mublasltrt.h DESTINATION mublaslt_passes/_native)
