space_library(gateway ASYNC EXCLUDE main.cc
  LINK space_http space_policy space_tls PkgConfig::libnghttp2 PkgConfig::ldns
  PkgConfig::libbrotlidec PkgConfig::libzstd)

add_executable(space-net main.cc)
target_link_libraries(space-net PRIVATE space_gateway space_dialer space_launcher)
