space_library(runtime ASYNC LINK space_snapshot space_model space_db)
