# Finds the SDKs, and builds the one driver source against each.
include(${CMAKE_CURRENT_LIST_DIR}/LibraryNames.cmake)

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cpp)
file(GLOB driver_headers CONFIGURE_DEPENDS driver/*.h)
file(GLOB gpu_sources CONFIGURE_DEPENDS backends/gpu_*.cpp)

# Makes `target`, the file libmublasltrt_VENDOR.so. With TRY, headers that the
# driver does not compile against leave no target, and the errors in `why_not`.
function(mublasltrt_add_backend target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "TRY" "VENDOR" "HEADERS;INCLUDES;LIBRARIES;DEFINITIONS")
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated/${target})
  set(sources ${driver_sources})
  set(named ${driver_sources} ${driver_headers})
  if(arg_VENDOR STREQUAL "host")
    list(APPEND sources ${runtime_dir}/backends/host_device.cpp)
  else()
    list(APPEND sources ${gpu_sources} ${runtime_dir}/backends/${arg_VENDOR}.cpp)
    list(APPEND named ${gpu_sources} ${runtime_dir}/backends/gpu_device.h)
  endif()
  set(flags ${arg_INCLUDES})
  list(TRANSFORM flags PREPEND -isystem)
  mublasltrt_write_library_names(
    ${target} FOLDER ${folder} VENDOR ${arg_VENDOR} HEADERS ${arg_HEADERS} FLAGS ${flags} SOURCES ${named})
  if(arg_TRY)
    set(definitions ${arg_DEFINITIONS})
    list(TRANSFORM definitions PREPEND -D)
    mublasltrt_check_syntax(
      errors SOURCES ${sources} FLAGS ${flags} ${definitions} -I${folder} -I${runtime_dir} -I${runtime_dir}/include)
    if(errors)
      file(WRITE ${folder}/errors.txt "${errors}")
      string(REGEX MATCH "error[^\n]*" first "${errors}")
      set(why_not "the driver does not compile against the SDK's headers: ${first} (all in ${folder}/errors.txt)"
          PARENT_SCOPE)
      return()
    endif()
  endif()
  add_library(${target} MODULE ${sources})
  mublasltrt_settings(${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME mublasltrt_${arg_VENDOR})
  target_include_directories(${target} PRIVATE ${folder})
  target_include_directories(${target} SYSTEM PRIVATE ${arg_INCLUDES})
  target_compile_definitions(${target} PRIVATE ${arg_DEFINITIONS})
  target_link_libraries(${target} PRIVATE mublasltrt_support ${arg_LIBRARIES})
  # A framework in the same process has its own copy of the CUDA runtime.
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
endfunction()

function(mublasltrt_add_musa_backend target sdk)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LIBRARIES;OPTIONS")
  set(headers musa_runtime.h mublasLt.h)
  if(EXISTS ${sdk}/include/mublas.h)
    list(INSERT headers 1 mublas.h)
  endif()
  mublasltrt_add_backend(
    ${target} ${arg_OPTIONS} VENDOR musa HEADERS ${headers} INCLUDES ${sdk}/include
    LIBRARIES ${arg_LIBRARIES} DEFINITIONS "SDK_FOLDER=\"${sdk}\"")
  set(why_not "${why_not}" PARENT_SCOPE)
  if(TARGET ${target})
    # muBLASLt needs the libraries after it, and does not say so.
    target_link_options(${target} PRIVATE LINKER:--no-as-needed)
  endif()
endfunction()

# Each of these sets `why_not` if it makes no target.

function(mublasltrt_find_host)
  find_package(OpenMP COMPONENTS CXX QUIET)
  if(NOT OpenMP_CXX_FOUND)
    set(why_not "the C++ compiler has no OpenMP" PARENT_SCOPE)
    return()
  endif()
  add_subdirectory(host)
  mublasltrt_add_backend(
    mublasltrt_host VENDOR host HEADERS mublasLt.h INCLUDES ${runtime_dir}/host/include LIBRARIES mublaslt_host)
endfunction()

function(mublasltrt_find_cuda)
  # PyTorch loads the cuBLASLt of NVIDIA's wheel, and a process can hold only one.
  set(prefixes "")
  if(Python_Interpreter_FOUND)
    execute_process(
      COMMAND ${Python_EXECUTABLE} -c
              "import glob, site, sys; print(*[d for p in sys.path + site.getsitepackages() for d in sorted(glob.glob(glob.escape(p) + '/nvidia/cu*'))], sep=';', end='')"
      OUTPUT_VARIABLE prefixes)
  endif()
  set(toolkits ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
  find_path(MUBLASLT_CUDA_INCLUDE_DIR crt/host_defines.h HINTS ${toolkits} ${prefixes} PATH_SUFFIXES include)
  if(NOT MUBLASLT_CUDA_INCLUDE_DIR OR NOT EXISTS ${MUBLASLT_CUDA_INCLUDE_DIR}/cuda_runtime_api.h)
    set(why_not "no CUDA toolkit was found; set CUDA_HOME and build again" PARENT_SCOPE)
    return()
  endif()
  file(STRINGS ${MUBLASLT_CUDA_INCLUDE_DIR}/cuda_runtime_api.h version REGEX "^#define CUDART_VERSION")
  string(REGEX MATCH "[0-9]+" version "${version}")
  math(EXPR major "${version} / 1000")
  set(where HINTS ${prefixes} ${toolkits} PATH_SUFFIXES lib lib64)
  find_library(MUBLASLT_CUBLASLT_LIBRARY libcublasLt.so.${major} ${where})
  find_library(MUBLASLT_NVRTC_LIBRARY libnvrtc.so.${major} ${where})
  find_library(MUBLASLT_CUDART_LIBRARY NAMES cudart_static libcudart.so.${major}
               HINTS ${MUBLASLT_CUDA_INCLUDE_DIR}/.. PATH_SUFFIXES lib lib64)
  cmake_path(GET MUBLASLT_CUBLASLT_LIBRARY PARENT_PATH library_dir)
  find_path(MUBLASLT_CUBLASLT_INCLUDE_DIR cublasLt.h HINTS ${library_dir}/.. ${toolkits} PATH_SUFFIXES include)
  if(NOT MUBLASLT_CUBLASLT_LIBRARY OR NOT MUBLASLT_CUBLASLT_INCLUDE_DIR OR NOT MUBLASLT_CUDART_LIBRARY)
    set(why_not "cuBLASLt ${major} or its header was not found; add its prefix to CMAKE_PREFIX_PATH and build again"
        PARENT_SCOPE)
    return()
  endif()
  mublasltrt_add_backend(
    mublasltrt_cuda VENDOR cuda HEADERS cuda_runtime_api.h cublasLt.h
    INCLUDES ${MUBLASLT_CUBLASLT_INCLUDE_DIR} ${MUBLASLT_CUDA_INCLUDE_DIR}
    LIBRARIES ${MUBLASLT_CUBLASLT_LIBRARY} ${MUBLASLT_CUDART_LIBRARY} rt)
  set(folders "$ORIGIN/../../nvidia/cu${major}/lib" "$ORIGIN/../../nvidia/cublas/lib"
              "$ORIGIN/../../nvidia/cuda_nvrtc/lib" ${library_dir})
  if(MUBLASLT_NVRTC_LIBRARY)
    cmake_path(GET MUBLASLT_NVRTC_LIBRARY PARENT_PATH nvrtc_dir)
    list(APPEND folders ${nvrtc_dir})
  endif()
  set_target_properties(mublasltrt_cuda PROPERTIES BUILD_RPATH "${folders}" INSTALL_RPATH "${folders}")
endfunction()

function(mublasltrt_find_musa)
  find_path(MUBLASLT_MUSA_DIR include/mublasLt.h HINTS $ENV{MUSA_HOME} $ENV{MUSA_PATH} PATHS /usr/local/musa)
  if(NOT MUBLASLT_MUSA_DIR)
    set(why_not "no MUSA SDK with mublasLt.h was found; set MUSA_HOME and build again" PARENT_SCOPE)
    return()
  endif()
  set(libraries "")
  foreach(name mublasLt mublas musart musa)
    find_library(MUBLASLT_MUSA_${name}_LIBRARY NAMES ${name} lib${name}.so.1
                 HINTS ${MUBLASLT_MUSA_DIR} PATH_SUFFIXES lib lib64)
    if(MUBLASLT_MUSA_${name}_LIBRARY)
      list(APPEND libraries ${MUBLASLT_MUSA_${name}_LIBRARY})
    elseif(name MATCHES "^(mublasLt|musart)$")
      set(why_not "lib${name}.so is not in ${MUBLASLT_MUSA_DIR}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  mublasltrt_add_musa_backend(mublasltrt_musa ${MUBLASLT_MUSA_DIR} OPTIONS TRY LIBRARIES ${libraries})
  set(why_not "${why_not}" PARENT_SCOPE)
  if(TARGET mublasltrt_musa)
    set_target_properties(mublasltrt_musa PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endfunction()
