# Only parser.cc includes CLI11, which is slow to compile, so it stays out of the library's batches.
space_library(cli ASYNC EXCLUDE main.cc grammar/parser.cc LINK space_server)

add_executable(space main.cc grammar/parser.cc)
target_link_libraries(space PRIVATE space_cli)
