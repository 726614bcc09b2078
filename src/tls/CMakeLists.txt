space_library(tls ASYNC LINK space_io OpenSSL::SSL)
