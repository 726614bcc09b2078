space_library(jail ASYNC LINK space_launcher)
