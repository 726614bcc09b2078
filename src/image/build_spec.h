// What to build, and how that is put to the program in a builder (space_builder).
#pragma once

#include "base/json.h"
#include "base/units.h"
#include "image/uploads.h"
#include "model/records.h"

namespace space::image {

inline constexpr size_t kMaxLogins = 16;
inline constexpr size_t kMaxTemplates = 64;
inline constexpr size_t kMaxReferenceBytes = 512;
inline constexpr size_t kMaxDockerfileBytes = kMiB;

struct RegistryLogin {
  std::string registry;  // NAME or NAME:PORT. Empty for that of short references.
  std::string username;
  std::string password;
};

struct BuildInput {
  ArchivePtr archive;
  std::string folder;  // Where in the context it is unpacked.
};

// What a client calls an instruction of a Dockerfile that was written for it.
struct StepLabel {
  int64_t number = 0;  // As Build::step_number.
  std::string text;
};

// The public internet. The gateway ends TLS, so that the operator's extra roots count.
policy::Document DefaultBuildPolicy();

struct BuildSpec {
  enum class Source : uint8_t { kRegistry, kArchive, kDockerfile };

  Source source = Source::kRegistry;
  std::string image;  // A reference, or which of an archive's images.
  std::vector<BuildInput> inputs;
  std::string dockerfile;  // Its path in the context, unless its text is given.
  std::string dockerfile_text;
  std::vector<StepLabel> labels;  // One for each instruction of the text, or none.
  std::string parent;             // A template that stands in for the first FROM.
  // Names in the Dockerfile that mean a template, if there is one, and not a registry's image.
  std::vector<std::string> templates;
  Environment arguments;
  std::string target;
  bool no_cache = false;
  bool pull = false;
  bool keeps_layers = true;
  policy::Document policy = DefaultBuildPolicy();
  std::vector<RegistryLogin> logins;
  std::optional<Startup> startup;
};

// Only that it can be nothing but a reference. The builder's tools judge the rest.
Result<> CheckImageReference(std::string_view reference);
// Empty for a short reference.
std::string_view RegistryOf(std::string_view reference);
// NAME or NAME:PORT, where the port is 443 unless it says.
Result<policy::Destination> ParseRegistry(std::string_view text);
Result<> CheckSpec(const BuildSpec& spec);

// The same for two specs only if one's image will do for the other. `surroundings` names all else
// that the image depends on.
std::string InputKey(const BuildSpec& spec, std::string_view surroundings);

// It holds no password: each login gets the text in `placeholders`, if there are any.
json::object DescribeJob(const BuildSpec& spec, const std::vector<std::string>& placeholders);

json::object ConfigToJson(const ImageConfig& config);
// Of what a builder reports, which may be anything.
Result<ImageConfig> ReadConfig(const json::object& config);

}  // namespace space::image
