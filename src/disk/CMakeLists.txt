space_library(disk EXCLUDE main.cc LINK space_wire)
space_static_program(space-disk main.cc space_disk space_wire space_base)
set_target_properties(space-disk PROPERTIES EXCLUDE_FROM_ALL ${SPACE_SANITIZE})
