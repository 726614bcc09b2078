space_library(model LINK space_policy)
