# Our CPU implementation of the muBLASLt C API: the static library mublaslt_host.
# oneDNN and OpenBLAS are opened at run time, so nothing here links to them.

option(MUBLASLT_USE_ONEDNN "Use oneDNN in the host library, if it is found" ON)

# The wheels install under a Python prefix, or in a folder on Python's path.
set(wheel_folders "")
if(Python_Interpreter_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import sys; print(*[sys.prefix, *(p + s for p in sys.path if p for s in ('', '/../../..'))], sep=';', end='')"
    OUTPUT_VARIABLE wheel_folders)
endif()
find_path(MUBLASLT_ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.h HINTS ${wheel_folders} PATH_SUFFIXES include)
find_library(MUBLASLT_ONEDNN_LIBRARY NAMES dnnl libdnnl.so.3 HINTS ${wheel_folders} PATH_SUFFIXES lib)
find_library(MUBLASLT_OPENBLAS_LIBRARY scipy_openblas HINTS ${wheel_folders} PATH_SUFFIXES scipy_openblas32/lib)

function(mublaslt_host_settings target)
  set_target_properties(
    ${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_compile_features(${target} PRIVATE cxx_std_17)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  target_compile_options(${target} PRIVATE -Wall -Wextra -Werror=switch)
endfunction()

# Everything that does not see the API's header. The test SDK shares it.
file(GLOB core_sources CONFIGURE_DEPENDS core/*.cpp emulation/*.cpp products/*.cpp)
add_library(mublaslt_host_core STATIC ${core_sources} kernels/agreement.cpp kernels/dispatch.cpp)
mublaslt_host_settings(mublaslt_host_core)
target_compile_options(mublaslt_host_core PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3> -ffp-contract=off)
target_link_libraries(mublaslt_host_core PRIVATE OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})
# Threads and fork handlers may outlive a dlclose.
target_link_options(mublaslt_host_core INTERFACE LINKER:-z,nodelete)

# A wheel finds them from its own place. Its build's folder is a temporary one,
# which anyone could make again.
function(mublaslt_remember_path definition path)
  if(NOT path OR SKBUILD)
    set(path "")
  endif()
  target_compile_definitions(mublaslt_host_core PRIVATE ${definition}="${path}")
endfunction()

mublaslt_remember_path(MUBLASLT_OPENBLAS_PATH "${MUBLASLT_OPENBLAS_LIBRARY}")
if(MUBLASLT_USE_ONEDNN AND MUBLASLT_ONEDNN_INCLUDE_DIR AND MUBLASLT_ONEDNN_LIBRARY)
  message(STATUS "mublaslt host library: oneDNN at ${MUBLASLT_ONEDNN_LIBRARY}")
  mublaslt_remember_path(MUBLASLT_ONEDNN_PATH "${MUBLASLT_ONEDNN_LIBRARY}")
  target_include_directories(mublaslt_host_core SYSTEM PRIVATE ${MUBLASLT_ONEDNN_INCLUDE_DIR})
else()
  message(STATUS "mublaslt host library: without oneDNN")
endif()

# The kernels for one instruction set; the arguments after `name` enable it.
function(mublaslt_host_kernels name)
  add_library(mublaslt_kernels_${name} OBJECT kernels/kernels.cpp)
  mublaslt_host_settings(mublaslt_kernels_${name})
  target_compile_definitions(mublaslt_kernels_${name} PRIVATE KERNELS_TABLE=${name}Kernels KERNELS_NAME="${name}")
  target_compile_options(mublaslt_kernels_${name} PRIVATE -O2 -ffp-contract=fast ${ARGN})
  target_sources(mublaslt_host_core PRIVATE $<TARGET_OBJECTS:mublaslt_kernels_${name}>)
endfunction()

mublaslt_host_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c -mprfchw -mtune=haswell)
  mublaslt_host_kernels(avx2 ${avx2})
  mublaslt_host_kernels(avx512 ${avx2} -mavx512f -mavx512vl -mavx512bw -mavx512dq)
endif()

add_library(mublaslt_host STATIC api/descriptors.cpp api/library.cpp api/matmul.cpp api/problem_of_call.cpp)
mublaslt_host_settings(mublaslt_host)
target_include_directories(mublaslt_host PUBLIC include)
target_link_libraries(mublaslt_host PRIVATE mublaslt_host_core)
