file(GLOB service RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS space_interpreter/*.py)
space_embed_files(base_recipe kBaseRecipe build_base.sh build_common.sh)
space_embed_files(interpreter_recipe kInterpreterRecipe
  build_interpreter.sh build_common.sh ${service})
space_library(image ASYNC LINK space_sandbox space_vmm LibArchive::LibArchive)
