# A project that links the dialect into its own opt tool.
cmake_minimum_required(VERSION 3.24)
project(own-opt LANGUAGES C CXX)

find_package(MLIR REQUIRED CONFIG)
find_package(MublasltDialect REQUIRED CONFIG)

add_executable(own-opt own-opt.cpp)
target_include_directories(own-opt SYSTEM PRIVATE ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
target_link_libraries(own-opt PRIVATE Mublaslt::Dialect MLIRCAPIIR MLIROptLib MLIR LLVM)
