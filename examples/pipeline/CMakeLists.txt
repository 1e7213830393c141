# Two modules go through a stock mlir-opt into one program, on its own stream. See docs/pipelines.md.
cmake_minimum_required(VERSION 3.24)
project(on_stream LANGUAGES C)

set(GPU musa CACHE STRING "musa or cuda")

find_package(mublasltrt REQUIRED CONFIG)
find_program(MUBLASLT_OPT mublaslt-opt REQUIRED)
find_program(MLIR_OPT mlir-opt REQUIRED)
find_program(MLIR_TRANSLATE mlir-translate REQUIRED)
find_program(LLC llc REQUIRED)
execute_process(COMMAND "${MUBLASLT_OPT}" --print-plugin-path OUTPUT_VARIABLE plugin
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

# Makes NAME.o from NAME.mlir. The further arguments are the passes before the conversion to LLVM.
function(lower name)
  list(JOIN ARGN "," passes)
  add_custom_command(
    OUTPUT ${name}.o
    COMMAND "${MLIR_OPT}" "${CMAKE_CURRENT_SOURCE_DIR}/${name}.mlir" -o ${name}.llvm.mlir
            "--load-dialect-plugin=${plugin}" "--load-pass-plugin=${plugin}"
            "--pass-pipeline=builtin.module(${passes},expand-strided-metadata,gpu-to-llvm,reconcile-unrealized-casts)"
    COMMAND "${MLIR_TRANSLATE}" --mlir-to-llvmir ${name}.llvm.mlir -o ${name}.ll
    COMMAND "${LLC}" --filetype=obj --relocation-model=pic ${name}.ll -o ${name}.o
    DEPENDS ${name}.mlir
    VERBATIM)
endfunction()

lower(hidden
      "func.func(convert-linalg-to-mublaslt{target=${GPU} require=bias})"
      "convert-mublaslt-to-runtime{stream=tokens status}")
lower(output
      "convert-linalg-to-mublaslt{target=${GPU} require=alpha}"
      "one-shot-bufferize{bufferize-function-boundaries}"
      "canonicalize"
      "convert-mublaslt-to-runtime{stream=argument device=argument status}")

add_executable(on_stream main.c hidden.o output.o)
target_link_libraries(on_stream PRIVATE mublaslt::runtime)

if(GPU STREQUAL "cuda")
  find_package(CUDAToolkit REQUIRED)
  target_compile_definitions(on_stream PRIVATE ON_CUDA)
  target_link_libraries(on_stream PRIVATE CUDA::cudart)
else()
  find_path(MUSA_INCLUDE musa_runtime.h HINTS ENV MUSA_HOME PATHS /usr/local/musa PATH_SUFFIXES include REQUIRED)
  find_library(MUSA_RUNTIME musart HINTS ENV MUSA_HOME PATHS /usr/local/musa PATH_SUFFIXES lib REQUIRED)
  target_include_directories(on_stream PRIVATE "${MUSA_INCLUDE}")
  target_link_libraries(on_stream PRIVATE "${MUSA_RUNTIME}")
endif()
