space_library(server ASYNC LINK space_worker)
