# Runs mlir-tblgen into DIRECTORY/mublaslt, and sets `generated` to its outputs.
function(mublaslt_tablegen sdk directory)
  get_target_property(tablegen ${sdk} TABLEGEN)
  get_target_property(includes ${sdk} INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM includes PREPEND -I)
  file(GLOB definitions include/mublaslt/*.td)
  file(MAKE_DIRECTORY "${directory}/mublaslt")
  set(files Dialect Enums Attributes Ops)
  set(generators dialect enum attrdef op)
  set(extensions h cpp)
  set(parts decls defs)
  foreach(file generator IN ZIP_LISTS files generators)
    foreach(extension part IN ZIP_LISTS extensions parts)
      set(output "${directory}/mublaslt/${file}.${extension}.inc")
      add_custom_command(
        OUTPUT "${output}"
        COMMAND "${tablegen}" --gen-${generator}-${part} --write-if-changed
                ${includes} -Iinclude include/mublaslt/Ops.td -o "${output}"
        WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
        DEPENDS ${definitions}
        VERBATIM)
      list(APPEND outputs "${output}")
    endforeach()
  endforeach()
  set(generated ${outputs} PARENT_SCOPE)
endfunction()

# Builds the dialect and the pass bridge for one MLIR, as the static library
# NAME. MLIR's symbols stay undefined, for whoever links or loads it.
function(mublaslt_add_dialect name sdk)
  set(directory "${CMAKE_CURRENT_BINARY_DIR}/${name}.generated")
  mublaslt_tablegen(${sdk} "${directory}")
  add_library(${name} STATIC
    lib/Attention.cpp
    lib/Attributes.cpp
    lib/Bufferization.cpp
    lib/Canonicalize.cpp
    lib/CApi.cpp
    lib/Dialect.cpp
    lib/MatmulShapes.cpp
    lib/MatmulTypes.cpp
    lib/StructuredVerifier.cpp
    lib/Tiling.cpp
    lib/Verifier.cpp
    tools/HeldConstants.cpp
    tools/PassBridge.cpp
    ${generated})
  target_include_directories(${name} PUBLIC
    "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
  target_include_directories(${name} SYSTEM PUBLIC "$<BUILD_INTERFACE:${directory}>")
  target_link_libraries(${name} PUBLIC $<BUILD_INTERFACE:${sdk}>)
  target_compile_features(${name} PUBLIC cxx_std_17)
endfunction()
