space_library(sandbox ASYNC LINK space_vmm space_store)
