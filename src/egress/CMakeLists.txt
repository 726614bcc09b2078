space_library(egress ASYNC LINK space_cluster space_vmm space_store space_tls space_policy)
