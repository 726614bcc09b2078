# Only these include CLI11, which is slow to compile.
file(GLOB command_line RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
  main.cc grammar/*grammar.cc)
space_library(cli ASYNC EXCLUDE ${command_line} LINK space_server)

add_executable(space ${command_line})
set_target_properties(space PROPERTIES UNITY_BUILD ON)
target_link_libraries(space PRIVATE space_cli)
