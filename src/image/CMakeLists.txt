space_embed(build_base.sh kBuildBaseScript)
space_library(image ASYNC LINK space_vmm LibArchive::LibArchive)
