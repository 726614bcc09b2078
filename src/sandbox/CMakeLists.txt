space_library(sandbox ASYNC LINK space_guest_io space_keys space_cluster)
