space_static_program(jail_probe programs/jail_probe.cc space_base)
space_static_program(gateway_probe programs/gateway_probe.cc space_wire space_base)
space_static_program(cgroup_trial programs/cgroup_trial.cc space_launcher space_base)
add_custom_target(test_programs DEPENDS jail_probe gateway_probe cgroup_trial simulate)

space_static_program(stand_in_vmm programs/stand_in_vmm.cc space_wire space_base)
add_executable(cluster_simulator EXCLUDE_FROM_ALL programs/cluster_simulator.cc)
target_link_libraries(cluster_simulator PRIVATE space_api)

add_library(space_stopped_clock STATIC EXCLUDE_FROM_ALL support/clock.cc)
target_include_directories(space_stopped_clock PUBLIC .)
target_precompile_headers(space_stopped_clock REUSE_FROM space_pch)
target_link_options(space_stopped_clock INTERFACE -Wl,--wrap=_ZNSt6chrono3_V212steady_clock3nowEv)
add_subdirectory(simulation EXCLUDE_FROM_ALL)

if(SPACE_TESTS OR SPACE_FUZZ)
  add_subdirectory(fuzz)
endif()

if(SPACE_TESTS)
  get_property(sources GLOBAL PROPERTY SPACE_TEST_SOURCES)
  add_executable(unit_tests ${sources} fixtures/formats_test.cc fuzz/corpus_test.cc
    simulation/lifecycle_test.cc support/loop.cc support/property.cc)
  set_source_files_properties(fuzz/corpus_test.cc PROPERTIES
    COMPILE_DEFINITIONS SPACE_FUZZ_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/corpus")
  set_source_files_properties(fixtures/formats_test.cc PROPERTIES
    COMPILE_DEFINITIONS SPACE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  set_source_files_properties(simulation/lifecycle_test.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_target_properties(unit_tests PROPERTIES UNITY_BUILD ON)
  target_include_directories(unit_tests PRIVATE .)
  target_link_libraries(unit_tests PRIVATE space_cli space_dialer space_fuzz space_guest
    space_simulation GTest::gmock_main ${RAPIDCHECK})
  target_precompile_headers(unit_tests PRIVATE ${SPACE_COMMON_HEADERS} <gmock/gmock.h>)
endif()
