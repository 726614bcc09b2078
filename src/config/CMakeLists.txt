space_library(config ASYNC LINK space_api space_term)
