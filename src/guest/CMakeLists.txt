space_library(guest EXCLUDE main.cc LINK space_wire)

# Static, because it is the guest's init. That rules out sanitizers. It uses only those parts of
# base that need no other library.
if(NOT SPACE_SANITIZE)
  add_executable(space-guest main.cc)
  target_link_libraries(space-guest PRIVATE
    $<TARGET_FILE:space_guest> $<TARGET_FILE:space_wire> $<TARGET_FILE:space_base>)
  add_dependencies(space-guest space_guest)
  target_link_options(space-guest PRIVATE -static -s)
endif()
