#include "image/base_image.h"

#include "embedded/base_recipe.h"
#include "runtime/builtin_templates.h"

namespace space::image {

BaseImage::BaseImage(const std::string& cache_directory)
    : BuiltinImage(cache_directory, {std::string(runtime::kBaseTemplate), kBaseRecipe}) {}

}  // namespace space::image
