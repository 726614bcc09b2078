space_library(launcher ASYNC LINK space_io space_wire PkgConfig::seccomp)
