space_library(http ASYNC LINK space_io Boost::url)
