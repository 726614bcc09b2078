space_library(worker ASYNC LINK space_config)
