# find_package(mublasltrt) gives the target mublaslt::runtime, and mublaslt_add_model.
include("${CMAKE_CURRENT_LIST_DIR}/mublasltrtTargets.cmake")

# mublaslt_add_model(NAME SOURCE FILE [OPTIONS FLAG...] [DEPENDS FILE...])
#
# Compiles FILE with mublaslt-compile and those flags. NAME is a static library that exports
# NAME_module and NAME_entry, and gives what links it the header NAME.h and the runtime.
function(mublaslt_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE" "OPTIONS;DEPENDS")
  if(NOT arg_SOURCE OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: mublaslt_add_model(NAME SOURCE FILE [OPTIONS FLAG...] [DEPENDS FILE...])")
  endif()
  # In a Python environment, this file is in PREFIX/lib/python3.N/site-packages/mublaslt_mlir/_native/cmake/mublasltrt.
  find_program(MUBLASLT_COMPILE mublaslt-compile HINTS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../../../../../bin"
               DOC "The command that compiles models" REQUIRED)
  get_filename_component(source "${arg_SOURCE}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.model")
  file(MAKE_DIRECTORY "${folder}")
  set(outputs "${folder}/${name}.o" "${folder}/${name}.h")
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${MUBLASLT_COMPILE}" "${source}" --name ${name} -o "${folder}/${name}.o" ${arg_OPTIONS}
    DEPENDS "${source}" "${MUBLASLT_COMPILE}" ${arg_DEPENDS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the model ${name}"
    VERBATIM)
  add_library(${name} STATIC ${outputs})
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  if(NOT "C" IN_LIST languages)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  target_include_directories(${name} INTERFACE "${folder}")
  target_link_libraries(${name} INTERFACE mublaslt::runtime m)
endfunction()
