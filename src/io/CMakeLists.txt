space_library(io ASYNC EXCLUDE asio.cc LINK space_base space_asio)
add_library(space_asio STATIC asio.cc)
