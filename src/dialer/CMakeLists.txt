space_library(dialer ASYNC LINK space_http space_policy PkgConfig::ldns PkgConfig::libcares PkgConfig::libmnl)
