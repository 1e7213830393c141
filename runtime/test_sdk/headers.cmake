# Derives the test SDK's headers from the host library's.

# Names that the API reference does not give, and that this SDK's header lacks.
set(missing_names
    MUBLAS_COMPUTE_32F_EMULATED_16BFX9
    MUBLASLT_EPILOGUE_BGRADB
    MUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3
    MUBLASLT_ORDER_ROW
    MUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO)

# Gives every enumerator another number, but those that the reference fixes: the
# defaults of 0, and bit masks (in hexadecimal).
function(scramble variable)
  set(text "${${variable}}")
  string(REGEX MATCHALL "MU[A-Za-z0-9_]+ = [0-9]+," enumerators "${text}")
  list(FILTER enumerators EXCLUDE REGEX "SUCCESS|SCALAR_32F|STRATEGY_DEFAULT|CONTROL_DYNAMIC")
  foreach(enumerator IN LISTS enumerators)
    string(REGEX MATCH "^(.+) = ([0-9]+)," _ "${enumerator}")
    math(EXPR number "1000 + (${CMAKE_MATCH_2} * 389 + 77) % 997")
    string(REPLACE "${enumerator}" "${CMAKE_MATCH_1} = ${number}," text "${text}")
  endforeach()
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

function(read_input path variable)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

# `public` gets what users see; `private` the whole header, for the SDK's own use.
function(write_headers host public private)
  foreach(header mtrtc.h mublas.h musa.h musa_runtime.h)
    configure_file(include/${header} ${public}/${header} COPYONLY)
  endforeach()

  read_input(${host}/include/musa_runtime.h types)
  scramble(types)
  file(CONFIGURE OUTPUT ${public}/library_types.h CONTENT "@types@" @ONLY)

  read_input(${host}/include/mublasLt.h api)
  # Declared as in cuBLASLt, and refused by the library.
  string(REPLACE "} mublasLtMatmulPreferenceAttributes_t;" "  MUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 3,
} mublasLtMatmulPreferenceAttributes_t;

enum { MUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 0x2 };" api "${api}")
  scramble(api)
  file(CONFIGURE OUTPUT ${private}/mublasLt.h CONTENT "@api@" @ONLY)
  # No extension's text holds an @.
  string(REPLACE "/* END EXTENSIONS */" "@" api "${api}")
  string(REGEX REPLACE "/\\* BEGIN EXTENSIONS \\*/[^@]*@" "" api "${api}")
  foreach(name IN LISTS missing_names)
    string(REGEX REPLACE " *${name} = [0-9]+,\n" "" api "${api}")
  endforeach()
  file(CONFIGURE OUTPUT ${public}/mublasLt.h CONTENT "@api@" @ONLY)

  read_input(${CMAKE_CURRENT_SOURCE_DIR}/src/kernel_abi.h abi)
  read_input(${CMAKE_CURRENT_SOURCE_DIR}/src/kernel_prelude.h prelude)
  file(CONFIGURE OUTPUT ${private}/prelude_text.h
       CONTENT "constexpr char kPreludeText[] = R\"text(@abi@@prelude@)text\";\n" @ONLY)
endfunction()
