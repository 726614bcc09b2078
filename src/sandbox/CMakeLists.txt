space_library(sandbox ASYNC LINK space_keys space_snapshot)
