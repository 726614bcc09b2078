// What sandboxes can start from, and naming templates and runtimes.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/shape.h"

namespace space::vmm {
struct GuestImage;
}

namespace space::sandbox {

inline constexpr std::string_view kBaseTemplate = "base";
inline constexpr std::string_view kInterpreterTemplate = "code-interpreter-v1";

// Run once, before the template's snapshot is taken, so that a sandbox begins with what it started.
// It has no network then, and none of a sandbox's variables. This is stored: fields only go last.
struct Startup {
  std::vector<std::string> command;      // It may keep running, or exit with 0.
  std::vector<std::string> ready_check;  // Repeated until it exits with 0. It may be empty.
  std::string user;                      // Empty for the default user.
};

struct TemplateSpec {
  std::string name;
  std::string description;
  std::shared_ptr<const vmm::GuestImage> image;  // Null if it is not built.
  std::string digest;                            // "sha256:" and hex, if it is.
  Shape default_shape;
  std::optional<Startup> startup;
};
using TemplateSpecPtr = std::shared_ptr<const TemplateSpec>;

class Templates {
 public:
  void Add(TemplateSpec spec);

  // `reference` is "name", "name:latest" or "name@sha256:" with 12 to 64 digits of the digest.
  // "seed" is another name for "base". One that is not built is kUnsupported.
  Result<TemplateSpecPtr> Find(std::string_view reference) const;
  // Those that are built, in the order that they were added.
  std::vector<TemplateSpecPtr> List() const;
  // For a reference that Find refuses, any valid shape.
  Shape DefaultShapeOf(std::string_view reference) const;

 private:
  std::vector<TemplateSpecPtr> specs_;
};

// Refuses a runtime other than the host's own, unless the operator allows a substitute.
Result<> CheckRuntime(std::string_view requested, std::string_view available, bool substitute);

}  // namespace space::sandbox
