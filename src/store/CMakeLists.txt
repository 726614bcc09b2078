space_library(store ASYNC LINK space_io space_policy SQLite::SQLite3 PkgConfig::libpq)
