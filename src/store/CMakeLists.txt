space_library(store ASYNC LINK space_io SQLite::SQLite3)
