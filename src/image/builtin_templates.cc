#include "image/builtin_templates.h"

#include <algorithm>

#include "embedded/base_recipe.h"
#include "embedded/builder_recipe.h"
#include "embedded/interpreter_recipe.h"

namespace space::image {
namespace {

// The service comes back if it is killed, as when memory runs out, but not if it is broken.
constexpr std::string_view kInterpreterCommand =
    "while :; do /usr/bin/python3 -P -m space_interpreter; status=$?; "
    "[ $status -gt 128 ] || exit $status; sleep 1; done";

}  // namespace

BaseImage::BaseImage(const std::string& cache_directory)
    : BuiltinImage(cache_directory, {std::string(runtime::kBaseTemplate), kBaseRecipe}) {}

std::vector<BuiltinTemplate> FindBuiltinTemplates(const std::string& cache_directory,
                                                  Shape base_shape) {
  const BaseImage base(cache_directory);
  const BuiltinImage interpreter(cache_directory, {std::string(runtime::kInterpreterTemplate),
                                                   kInterpreterRecipe, base.directory()});
  Shape interpreter_shape = base_shape;
  interpreter_shape.memory_mib = std::max(base_shape.memory_mib, kInterpreterMemoryMib);
  // As root, because code written for E2B installs packages and writes anywhere.
  const Startup startup{.command = {"sh", "-c", std::string(kInterpreterCommand)},
                        .ready_check = {"bash", "-c", ": </dev/tcp/127.0.0.1/49999"},
                        .user = "root"};
  const BuiltinImage builder(cache_directory,
                             {std::string(kBuilderTemplate), kBuilderRecipe, base.directory()});
  const Startup preparation{.command = {"/usr/bin/python3", "-I", "-m", "space_builder", "prepare"},
                            .ready_check = {"test", "-e", "/run/space/builder-ready"},
                            .user = "root"};
  return {{base,
           {.name = base.name(),
            .description = "Debian 13 with Python, Node and git",
            .default_shape = base_shape}},
          {interpreter,
           {.name = interpreter.name(),
            .description = "The base, with running Jupyter kernels, pandas and matplotlib",
            .default_shape = interpreter_shape,
            .startup = startup}},
          {builder,
           {.name = builder.name(),
            .description = "The base, with the tools that build images",
            .default_shape = base_shape,
            .startup = preparation,
            .hidden = true}}};
}

}  // namespace space::image
