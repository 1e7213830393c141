# One program tests the C ABI on the target that MUBLASLT_TARGET names.

add_library(runtime_test_support STATIC host/harness.cpp support/matmul.cpp support/module.cpp support/reference.cpp
                                        support/tensor.cpp)
add_executable(runtime_test calls_test.cpp candidates_test.cpp graphs_test.cpp hazards_test.cpp layouts_test.cpp
                            memory_test.cpp plans_test.cpp releases_test.cpp routes_test.cpp thresholds_test.cpp)
target_link_libraries(runtime_test_support PUBLIC mublasltrt mublasltrt_support)
target_link_libraries(runtime_test PRIVATE runtime_test_support)
mublasltrt_settings(runtime_test_support)
mublasltrt_settings(runtime_test)
target_compile_options(runtime_test_support PRIVATE -O1)
target_compile_options(runtime_test PRIVATE -O0)

# The arguments after `backends`, its folder, are suites.
function(runtime_tests program target backends)
  set(cache ${CMAKE_CURRENT_BINARY_DIR}/cache)
  foreach(suite IN LISTS ARGN)
    add_test(NAME runtime.${target}.${suite} COMMAND ${program} ${suite})
    set_tests_properties(
      runtime.${target}.${suite}
      PROPERTIES LABELS ${target} TIMEOUT 600 SKIP_REGULAR_EXPRESSION "target 'cuda' is not available: no device can"
                 ENVIRONMENT "MUBLASLT_TARGET=${target};MUBLASLT_BACKEND_DIR=${backends};MUBLASLT_CACHE_DIR=${cache};ASAN_OPTIONS=allocator_may_return_null=1;TSAN_OPTIONS=allocator_may_return_null=1")
  endforeach()
endfunction()

set(suites calls candidates hazards layouts memory plans thresholds)

if(TARGET mublasltrt_cuda)
  runtime_tests(runtime_test cuda ${PROJECT_BINARY_DIR} ${suites} graphs routes)
endif()

if(TARGET mublasltrt_host)
  add_subdirectory(../test_sdk test_sdk)
  add_subdirectory(host)
  runtime_tests(runtime_test host ${PROJECT_BINARY_DIR} ${suites})

  mublasltrt_add_musa_backend(mublasltrt_musa_on_test_sdk ${MUBLASLT_TEST_SDK_DIR}
                              LIBRARIES test_sdk_mublasLt test_sdk_mublas test_sdk_musart test_sdk_musa)
  add_dependencies(mublasltrt_musa_on_test_sdk mublasltrt test_sdk)
  set(on_test_sdk ${PROJECT_BINARY_DIR}/on_test_sdk)
  set_target_properties(mublasltrt_musa_on_test_sdk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${on_test_sdk})
  runtime_tests(runtime_test musa ${on_test_sdk} ${suites} graphs routes)

  # Each of these defines library functions of its own, in front of the test SDK's.
  foreach(suite refusals call_limits)
    add_executable(${suite}_test ${suite}_test.cpp)
    mublasltrt_settings(${suite}_test)
    target_compile_options(${suite}_test PRIVATE -O0)
    target_link_libraries(${suite}_test PRIVATE runtime_test_support test_sdk_mublasLt)
    set_target_properties(${suite}_test PROPERTIES ENABLE_EXPORTS ON)
    runtime_tests(${suite}_test musa ${on_test_sdk} ${suite})
  endforeach()

  # Runs suites again, on a release of the test SDK, with the further arguments in the environment.
  function(variant_test name release suites)
    add_test(NAME runtime.musa.${name} COMMAND runtime_test ${suites})
    get_test_property(runtime.musa.calls ENVIRONMENT environment)
    if(release)
      list(APPEND environment LD_LIBRARY_PATH=${MUBLASLT_TEST_SDK_DIR}-${release}/lib)
    endif()
    set_tests_properties(runtime.musa.${name} PROPERTIES LABELS musa ENVIRONMENT "${environment};${ARGN}")
  endfunction()
  variant_test(with_mcc "" graphs MUBLASLT_MUSA_COMPILER=mcc MUSA_HOME=${MUBLASLT_TEST_SDK_DIR}-5.2)
  # Copies then go through the host.
  variant_test(with_no_compiler "" layouts MUBLASLT_MUSA_COMPILER=mcc)
  variant_test(with_no_capture_ids "" graphs MUSA_TEST_SDK=no-capture-ids)
  variant_test(with_no_graph_events "" graphs MUSA_TEST_SDK=no-graph-events)
  variant_test(sdk_4.3 4.3 "releases;release_4_3" MUSA_TEST_SDK=mp_22)
  variant_test(sdk_5.1 5.1 "releases;releases_from_5_1" MUSA_TEST_SDK=mp_22)
  variant_test(sdk_5.2 5.2 "releases;releases_from_5_1" MUSA_TEST_SDK=mp_31)

  # An SDK is found, and one that the driver does not compile against breaks no build.
  function(configure_test name sdk expected)
    add_test(NAME runtime.musa.${name}
             COMMAND ${CMAKE_COMMAND} -E env MUSA_HOME=${sdk} ${CMAKE_COMMAND} --fresh -S ${runtime_dir} -B ${name}
                     -G ${CMAKE_GENERATOR} -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DMUBLASLTRT_BACKENDS=musa
                     -DCMAKE_LIBRARY_PATH=${MUBLASLT_TEST_SDK_DIR}/lib)
    set_tests_properties(
      runtime.musa.${name} PROPERTIES LABELS musa PASS_REGULAR_EXPRESSION "${expected}.*Build files have been written")
  endfunction()
  configure_test(sdk_is_found ${MUBLASLT_TEST_SDK_DIR} "building the musa back end")
  set(strange_sdk ${CMAKE_CURRENT_BINARY_DIR}/strange_sdk)
  foreach(header mublasLt.h musa_runtime.h)
    file(CONFIGURE OUTPUT ${strange_sdk}/include/${header} CONTENT "typedef int musaError_t;\n")
  endforeach()
  configure_test(strange_sdk_is_skipped ${strange_sdk} "no musa back end: the driver does not compile")
endif()
