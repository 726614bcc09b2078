space_library(launcher LINK space_io space_wire PkgConfig::libseccomp PkgConfig::libnftables
  PkgConfig::libmnl)
