space_library(wire LINK space_base)
