space_library(http ASYNC LINK space_tls Boost::url PkgConfig::zlib)
# As for base.
target_compile_options(space_http PRIVATE -ffunction-sections -fdata-sections)
