space_library(guest_io ASYNC LINK space_runtime space_channel)
