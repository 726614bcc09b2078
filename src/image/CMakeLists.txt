file(GLOB service RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS space_interpreter/*.py)
file(GLOB program RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS space_builder/*.py)
space_embed_files(base_recipe kBaseRecipe build_base.sh build_common.sh)
space_embed_files(interpreter_recipe kInterpreterRecipe
  build_interpreter.sh build_addition.sh build_common.sh ${service})
space_embed_files(builder_recipe kBuilderRecipe
  build_builder.sh build_addition.sh build_common.sh ${program})
space_library(image ASYNC LINK space_sandbox space_host LibArchive::LibArchive)
