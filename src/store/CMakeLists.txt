space_library(store ASYNC LINK space_db space_model)
