space_library(egress ASYNC LINK space_jail space_runtime space_store space_http space_policy)
