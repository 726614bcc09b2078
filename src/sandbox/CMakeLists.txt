space_library(sandbox ASYNC LINK space_egress)
