#pragma once

#include "image/builtin_image.h"

namespace space::image {

class BaseImage : public BuiltinImage {
 public:
  explicit BaseImage(const std::string& cache_directory);
};

}  // namespace space::image
