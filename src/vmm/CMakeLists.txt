space_library(vmm ASYNC LINK space_launcher space_http space_snapshot)
