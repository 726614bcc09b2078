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

// The client's name for an instruction of a Dockerfile that the server wrote for it.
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

// Checks only that the text cannot be mistaken for anything else. The builder checks the rest.
Result<> CheckImageReference(std::string_view reference);
// Empty for a short reference.
std::string_view RegistryOf(std::string_view reference);
// NAME or NAME:PORT, where the port is 443 unless it says.
Result<policy::Destination> ParseRegistry(std::string_view text);
Result<> CheckSpec(const BuildSpec& spec);

// Two specs get the same key only if one's image can be reused for the other. `surroundings` names
// everything else that the image depends on.
std::string InputKey(const BuildSpec& spec, std::string_view surroundings);

// The job holds no password: each login gets its text from `placeholders`, if there are any.
json::object DescribeJob(const BuildSpec& spec, const std::vector<std::string>& placeholders);

json::object ConfigToJson(const ImageConfig& config);
// Validates a builder's report, which is untrusted.
Result<ImageConfig> ReadConfig(const json::object& config);

}  // namespace space::image
