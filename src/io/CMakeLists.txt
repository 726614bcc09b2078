space_library(io ASYNC EXCLUDE asio.cc LINK space_wire space_asio)
add_library(space_asio STATIC asio.cc)
