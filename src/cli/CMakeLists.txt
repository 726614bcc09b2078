space_library(cli ASYNC EXCLUDE main.cc LINK space_api space_image)

add_executable(space main.cc)
target_link_libraries(space PRIVATE space_cli)
