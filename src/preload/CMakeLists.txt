add_library(space-preload MODULE preload.cc)
set_target_properties(space-preload PROPERTIES PREFIX ""
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} EXCLUDE_FROM_ALL ${SPACE_SANITIZE})
target_link_options(space-preload PRIVATE -nostdlib++ -s)
