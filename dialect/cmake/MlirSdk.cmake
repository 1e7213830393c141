# Describes an MLIR to build against as an interface target, NAME, which has
# its headers and compile options, and its mlir-tblgen as the property TABLEGEN.
function(mublaslt_add_mlir_sdk name)
  cmake_parse_arguments(PARSE_ARGV 1 SDK "" "TABLEGEN;RTTI;ASSERTIONS" "INCLUDES")
  add_library(${name} INTERFACE IMPORTED)
  target_include_directories(${name} INTERFACE ${SDK_INCLUDES})
  target_compile_options(${name} INTERFACE -fno-exceptions
                         $<IF:$<BOOL:${SDK_ASSERTIONS}>,-UNDEBUG,-DNDEBUG>)
  if(NOT SDK_RTTI)
    target_compile_options(${name} INTERFACE -fno-rtti)
  endif()
  set_target_properties(${name} PROPERTIES TABLEGEN "${SDK_TABLEGEN}")
endfunction()

# The MLIR of the Python bindings. Sets MLIR_WHEEL and LLVM_WHEEL to the
# folders of its packages, whose own CMake files need tools that they lack.
function(mublaslt_find_wheel_mlir name)
  foreach(package mlir llvm)
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -c "import importlib.metadata as m
print(m.distribution('xtc-${package}-dev').locate_file('${package}'), end='')"
      OUTPUT_VARIABLE ${package}
      RESULT_VARIABLE failed
      ERROR_QUIET)
    if(failed)
      message(FATAL_ERROR "Python '${Python_EXECUTABLE}' lacks xtc-${package}-dev. Install "
                          "the packages under build-system in pyproject.toml.")
    endif()
  endforeach()
  mublaslt_add_mlir_sdk(${name} INCLUDES "${mlir}/include" "${llvm}/include"
                        TABLEGEN "${mlir}/bin/mlir-tblgen" RTTI OFF ASSERTIONS ON)
  set(MLIR_WHEEL "${mlir}" PARENT_SCOPE)
  set(LLVM_WHEEL "${llvm}" PARENT_SCOPE)
endfunction()

# The MLIR that MLIR_DIR names.
function(mublaslt_find_installed_mlir name)
  find_package(MLIR REQUIRED CONFIG)
  if(NOT LLVM_VERSION_MAJOR EQUAL 22)
    message(FATAL_ERROR "MLIR_DIR has MLIR ${LLVM_PACKAGE_VERSION}, but must have MLIR 22.")
  endif()
  find_program(tablegen mlir-tblgen HINTS "${LLVM_TOOLS_BINARY_DIR}"
               "${MLIR_INSTALL_PREFIX}/bin" NO_DEFAULT_PATH NO_CACHE REQUIRED)
  mublaslt_add_mlir_sdk(${name} INCLUDES ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS}
                        TABLEGEN "${tablegen}" RTTI ${LLVM_ENABLE_RTTI}
                        ASSERTIONS ${LLVM_ENABLE_ASSERTIONS})
endfunction()
