space_library(term ASYNC LINK space_io)
