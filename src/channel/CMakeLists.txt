space_library(channel ASYNC LINK space_http)
