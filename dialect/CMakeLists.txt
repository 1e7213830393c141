include(cmake/MlirSdk.cmake)
include(cmake/DialectLibrary.cmake)

set(destination mublaslt_dialect/_native)

# No hot path is here, and MLIR's headers are slow to optimise.
add_compile_options(-O1 -fvisibility-inlines-hidden -Wall -Wextra -Werror=switch)

if(MUBLASLT_BUILD_PYTHON OR NOT MLIR_DIR)
  mublaslt_find_wheel_mlir(MublasltWheelMlir)
  mublaslt_add_dialect(MublasltWheelDialect MublasltWheelMlir)
  set(dialect MublasltWheelDialect)
  set(mlir MublasltWheelMlir)
endif()

if(MUBLASLT_BUILD_PYTHON)
  # These have no search path for MLIR: Python has loaded it before them.
  link_directories("${MLIR_WHEEL}/_mlir_libs" "${LLVM_WHEEL}/lib")

  # The Python package gets its op classes and the table of activations from this library.
  file(GLOB definitions include/mublaslt/*.td)
  add_custom_command(
    OUTPUT Definitions.inc
    COMMAND "${Python_EXECUTABLE}" python/describe_ods.py "${CMAKE_CURRENT_BINARY_DIR}/Definitions.inc"
            "${LLVM_WHEEL}/bin/llvm-tblgen" "-I${MLIR_WHEEL}/include" -Iinclude include/mublaslt/Ops.td
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    DEPENDS python/describe_ods.py ${definitions}
    VERBATIM)
  add_library(MublasltPython SHARED
    Definitions.inc python/Definitions.cpp tools/PythonEntry.cpp tools/StackOverflow.cpp)
  target_include_directories(MublasltPython PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(MublasltPython PRIVATE MublasltWheelDialect MLIRPythonCAPI LLVM)

  # The bindings have all of MLIR but its opt driver, and what only that uses.
  set(driver_parts Debug Observers PluginsLib IRDL RemarkStreamer Support Pass IR)
  list(TRANSFORM driver_parts REPLACE ".+" "${MLIR_WHEEL}/lib/libMLIR\\0.a")
  add_library(MublasltOpt SHARED tools/OptMain.cpp)
  target_link_libraries(MublasltOpt PRIVATE
    MublasltPython MublasltWheelDialect "${MLIR_WHEEL}/lib/libMLIROptLib.a"
    MLIRPythonCAPI ${driver_parts} LLVM)

  set_target_properties(MublasltPython MublasltOpt PROPERTIES
    LINK_OPTIONS "LINKER:-z,defs" INSTALL_RPATH "$ORIGIN")
  install(TARGETS MublasltPython MublasltOpt DESTINATION ${destination})
endif()

# MLIR_DIR selects the MLIR of the plugin and of the CMake package.
if(MLIR_DIR)
  mublaslt_find_installed_mlir(MublasltInstalledMlir)
  mublaslt_add_dialect(MublasltInstalledDialect MublasltInstalledMlir)
  set(dialect MublasltInstalledDialect)
  set(mlir MublasltInstalledMlir)
endif()

add_library(MublasltPluginCore MODULE tools/Plugin.cpp tools/PythonChild.cpp)
target_compile_definitions(MublasltPluginCore PRIVATE MUBLASLT_VERSION="${PROJECT_VERSION}")
target_link_libraries(MublasltPluginCore PRIVATE ${dialect} ${CMAKE_DL_LIBS})

add_library(MublasltPlugin MODULE tools/PluginLoader.cpp)
target_compile_definitions(MublasltPlugin PRIVATE MUBLASLT_VERSION="${PROJECT_VERSION}"
                           MUBLASLT_PLUGIN_FILE="$<TARGET_FILE_NAME:MublasltPluginCore>")
target_link_libraries(MublasltPlugin PRIVATE ${mlir} ${CMAKE_DL_LIBS})
target_link_options(MublasltPlugin PRIVATE LINKER:-z,defs)
install(TARGETS MublasltPlugin MublasltPluginCore DESTINATION ${destination})

# find_package(MublasltDialect) gives Mublaslt::Dialect.
set_target_properties(${dialect} PROPERTIES EXPORT_NAME Dialect)
install(TARGETS ${dialect} EXPORT MublasltDialect DESTINATION ${destination}/lib
        INCLUDES DESTINATION ${destination}/include)
install(DIRECTORY include/ "${CMAKE_CURRENT_BINARY_DIR}/${dialect}.generated/"
        DESTINATION ${destination}/include PATTERN "*.cpp.inc" EXCLUDE)
install(EXPORT MublasltDialect NAMESPACE Mublaslt:: FILE MublasltDialectConfig.cmake
        DESTINATION ${destination}/lib/cmake/MublasltDialect)
