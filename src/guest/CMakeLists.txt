space_library(guest EXCLUDE main.cc LINK space_wire)
space_static_program(space-guest main.cc space_guest space_wire space_base)
set_target_properties(space-guest PROPERTIES EXCLUDE_FROM_ALL ${SPACE_SANITIZE})
