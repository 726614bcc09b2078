space_library(cluster ASYNC LINK space_store space_http)
