space_embed(templates/sitecustomize.py kSiteCustomize)
space_library(host ASYNC LINK space_vmm space_egress space_snapshot SQLite::SQLite3)
