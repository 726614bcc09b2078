# Only these include CLI11, which is slow to compile.
set(command_line main.cc grammar.cc cluster_grammar.cc
  lifecycle_grammar.cc network_grammar.cc team_grammar.cc template_grammar.cc)
space_library(cli ASYNC EXCLUDE ${command_line} LINK space_api space_image space_policy)

add_executable(space ${command_line})
set_target_properties(space PROPERTIES UNITY_BUILD ON)
target_link_libraries(space PRIVATE space_cli)
