space_library(keys ASYNC LINK space_egress)
