// The templates that come with space, and the names by which a request asks for a VMM.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "model/records.h"

namespace space::runtime {

inline constexpr std::string_view kBaseTemplate = "base";
inline constexpr std::string_view kInterpreterTemplate = "code-interpreter-v1";

// What a guest boots from. All read-only, and shared by every VM.
struct GuestImage {
  std::string digest;  // Of the root image and the kernel.
  Fd kernel;
  Fd root;
  std::shared_ptr<const Fd> blank_disk;
  Fd initramfs;
  std::string initramfs_digest;
};

struct TemplateSpec {
  std::string name;
  std::string description;
  std::shared_ptr<const GuestImage> image;  // Null if it is not built.
  std::string digest;                       // "sha256:" and hex, if it is.
  Shape default_shape;
  std::optional<Startup> startup;
  bool hidden = false;  // Only hidden sandboxes start from it.
  BuiltImagePtr built;  // Null if it is built in.
};
using TemplateSpecPtr = std::shared_ptr<const TemplateSpec>;

class BuiltinTemplates {
 public:
  void Add(TemplateSpec spec);

  // `reference` is "name", "name:latest" or "name@sha256:" with 12 to 64 digits of the digest.
  // "seed" is another name for "base". One that is not built is kUnsupported.
  Result<TemplateSpecPtr> Find(std::string_view reference) const;
  // Whether a template has this name, even if it is not built.
  bool Has(std::string_view name) const;
  // The templates that are built, in the order that they were added.
  std::vector<TemplateSpecPtr> List(bool with_hidden = false) const;
  // For a reference that Find refuses, any valid shape.
  Shape DefaultShapeOf(std::string_view reference) const;

 private:
  std::vector<TemplateSpecPtr> specs_;
};

// Refuses a runtime other than the host's own, unless the operator allows a substitute.
Result<> CheckRuntime(std::string_view requested, std::string_view available, bool substitute);

}  // namespace space::runtime
