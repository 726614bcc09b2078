#pragma once

#include "sandbox/templates.h"

namespace space::cli {

// Every built-in template, with its image open if `space setup` has built it.
Result<sandbox::Templates> OpenTemplates(Shape base_shape);

}  // namespace space::cli
