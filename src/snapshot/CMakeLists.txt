space_library(snapshot ASYNC LINK space_wire Boost::url PkgConfig::libzstd PkgConfig::libcurl)
