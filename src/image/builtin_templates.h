// The templates that come with `space`: base, code-interpreter-v1, and the one that builds run in.
#pragma once

#include "image/builtin_image.h"
#include "runtime/builtin_templates.h"

namespace space::image {

inline constexpr std::string_view kBuilderTemplate = "builder";
inline constexpr uint32_t kInterpreterMemoryMib = 1024;  // At least, by default.

class BaseImage : public BuiltinImage {
 public:
  explicit BaseImage(const std::string& cache_directory);
};

struct BuiltinTemplate {
  BuiltinImage image;
  runtime::TemplateSpec spec;  // Without its image and digest.
};

// The base is first. The others add to its image, and their default shapes are no smaller.
std::vector<BuiltinTemplate> FindBuiltinTemplates(const std::string& cache_directory,
                                                  Shape base_shape);

}  // namespace space::image
