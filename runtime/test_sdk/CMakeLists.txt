# A stand-in for the MUSA SDK that runs on the CPU, for testing the musa back
# end. Add it after host/. The tree is at MUBLASLT_TEST_SDK_DIR, and its headers
# exist as soon as this file has run. docs/test-sdk.md describes its variants.

set(MUBLASLT_TEST_SDK_DIR ${CMAKE_CURRENT_BINARY_DIR}/musa CACHE INTERNAL "The test SDK's tree")
cmake_path(SET host NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../host)
set(private_headers ${CMAKE_CURRENT_BINARY_DIR}/private)

include(headers.cmake)
write_headers(${host} ${MUBLASLT_TEST_SDK_DIR}/include ${private_headers})

function(test_sdk_settings target)
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET default POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${target} PRIVATE cxx_std_17)
  target_compile_options(${target} PRIVATE -O1 -Wall -Wextra)
  target_include_directories(${target} BEFORE PRIVATE ${private_headers} ${host})
  target_include_directories(${target} PRIVATE ..)
  target_include_directories(${target} PUBLIC ${MUBLASLT_TEST_SDK_DIR}/include)
endfunction()

# Compiled once, for every release.
function(test_sdk_objects name)
  add_library(test_sdk_${name}_objects OBJECT ${ARGN})
  test_sdk_settings(test_sdk_${name}_objects)
endfunction()

# Makes libNAME.so. With RELEASE it is for that release's tree, and does not export the functions in HIDDEN.
function(test_sdk_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "RELEASE" "SOURCES;LIBRARIES;HIDDEN")
  set(target test_sdk_${name}${arg_RELEASE})
  set(tree ${MUBLASLT_TEST_SDK_DIR})
  if(arg_RELEASE)
    string(APPEND tree -${arg_RELEASE})
  endif()
  add_library(${target} SHARED ${arg_SOURCES})
  test_sdk_settings(${target})
  set_target_properties(
    ${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${tree}/lib
                         INSTALL_RPATH $ORIGIN/../../musa/lib BUILD_WITH_INSTALL_RPATH ON)
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  if(arg_HIDDEN)
    set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
    file(CONFIGURE OUTPUT ${script} CONTENT "{ local: ${arg_HIDDEN}; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script=${script})
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
  endif()
  add_dependencies(test_sdk ${target})
endfunction()

add_custom_target(test_sdk)

test_sdk_library(musa SOURCES src/blocks.cpp src/memory.cpp src/musa.cpp src/streams.cpp LIBRARIES ${CMAKE_DL_LIBS})
set_target_properties(test_sdk_musa PROPERTIES SOVERSION 1)
# Sanitizers and shadow stacks cannot follow a switch between fibers.
set_source_files_properties(src/blocks.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-fcf-protection=none")

test_sdk_objects(musart src/musart.cpp)
set(musart LIBRARIES test_sdk_musart_objects test_sdk_musa)
test_sdk_library(musart ${musart})

test_sdk_objects(compiler src/compiler.cpp)
target_compile_definitions(test_sdk_compiler_objects PRIVATE TEST_SDK_COMPILER="${CMAKE_CXX_COMPILER}")
test_sdk_library(mtrtc SOURCES src/mtrtc.cpp LIBRARIES test_sdk_compiler_objects mublasltrt_support)
add_executable(test_sdk_mcc src/mcc.cpp)
test_sdk_settings(test_sdk_mcc)
target_link_libraries(test_sdk_mcc PRIVATE test_sdk_compiler_objects mublasltrt_support)
add_dependencies(test_sdk test_sdk_mcc)

get_target_property(api_sources mublaslt_host SOURCES)
list(TRANSFORM api_sources PREPEND ${host}/)
set_source_files_properties(
  ${api_sources}
  PROPERTIES COMPILE_DEFINITIONS
             "mublasLtCreate=hostCreate;mublasLtMatmul=hostMatmul;mublasLtMatmulPreferenceSetAttribute=hostSetPreference")
test_sdk_objects(mublasLt src/mublaslt.cpp ${api_sources})
set(mublasLt LIBRARIES test_sdk_mublasLt_objects mublaslt_host_core test_sdk_musa)
test_sdk_library(mublasLt ${mublasLt})

test_sdk_library(mublas SOURCES src/mublas.cpp LIBRARIES test_sdk_mublasLt)

# A release's tree holds only what differs from the plain SDK. Its `lib` goes on LD_LIBRARY_PATH.
# The arguments after `number` are the functions that its libmusart does not export.
function(test_sdk_release release number)
  set(tree ${MUBLASLT_TEST_SDK_DIR}-${release})
  test_sdk_library(musart RELEASE ${release} SOURCES src/release.cpp ${musart} HIDDEN ${ARGN})
  target_compile_definitions(test_sdk_musart${release} PRIVATE TEST_SDK_RELEASE=${number})
  file(MAKE_DIRECTORY ${tree}/bin ${tree}/lib)
  file(CREATE_LINK ../../test_sdk_mcc ${tree}/bin/mcc SYMBOLIC)
  if(release VERSION_GREATER_EQUAL 5.1)
    file(CREATE_LINK ../../musa/lib/libmtrtc.so ${tree}/lib/libmtrtc.so SYMBOLIC)
  endif()
endfunction()

test_sdk_release(4.3 40300 musaStreamGetCaptureInfo musaStreamGetId musaThreadExchangeStreamCaptureMode)
test_sdk_library(mublasLt RELEASE 4.3 ${mublasLt} HIDDEN mublasLtEmulationDesc* mublasLtGetStatusName)
test_sdk_release(5.1 50100)
test_sdk_release(5.2 50200 musaStreamGetCaptureInfo)
