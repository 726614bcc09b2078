space_library(db ASYNC LINK space_io SQLite::SQLite3 PkgConfig::libpq)
