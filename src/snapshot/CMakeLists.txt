space_library(snapshot ASYNC LINK space_wire PkgConfig::libzstd PkgConfig::libcurl)
