#include "image/base_image.h"

#include "embedded/base_recipe.h"
#include "sandbox/templates.h"

namespace space::image {

BaseImage::BaseImage(const std::string& cache_directory)
    : BuiltinImage(cache_directory, {std::string(sandbox::kBaseTemplate), kBaseRecipe}) {}

}  // namespace space::image
