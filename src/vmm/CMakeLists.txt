space_library(vmm ASYNC LINK space_disk space_jail space_channel space_runtime)
