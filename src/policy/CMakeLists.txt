space_library(policy LINK space_base)
