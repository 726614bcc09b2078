space_library(guest_io ASYNC LINK space_host)
