// Opening the operator's secret files for a server that cannot see them.
#pragma once

#include <string>

#include "base/fd.h"

namespace space::launcher {

// From the operator's config.
struct SecretPlace {
  std::string path;
  bool is_folder = false;
};

// `name` is a regular file directly in the folder, or a link to one further down, as Kubernetes
// makes them. It is ignored for a place that is one file.
Result<Fd> OpenSecretIn(const SecretPlace& place, const std::string& name);

}  // namespace space::launcher
