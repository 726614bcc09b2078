#include "image/base_image.h"

#include "embedded/base_recipe.h"
#include "host/templates/builtin.h"

namespace space::image {

BaseImage::BaseImage(const std::string& cache_directory)
    : BuiltinImage(cache_directory, {std::string(host::kBaseTemplate), kBaseRecipe}) {}

}  // namespace space::image
