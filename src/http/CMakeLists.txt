space_library(http ASYNC LINK space_tls Boost::url PkgConfig::zlib)
