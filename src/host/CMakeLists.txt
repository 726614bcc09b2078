space_library(host ASYNC LINK space_vmm space_egress space_snapshot)
