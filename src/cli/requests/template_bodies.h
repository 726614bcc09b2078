// Turns what was typed about templates, images and volumes into the API's requests.
#pragma once

#include "base/json.h"
#include "cli/requests/request_bodies.h"

namespace space::cli {

// The settings of a template that a build sets and `template update` changes.
struct TemplateSettings {
  std::optional<std::string> description;
  std::optional<int> pool;
  NetworkArguments network;
};
void DeclareTemplateSettings(Syntax& syntax, TemplateSettings* settings);

struct BuildArguments {
  Words names;
  Words build_args;
  std::string target;
  bool no_cache = false;
  bool pull = false;
  std::string start;
  std::string ready;
  ShapeArguments shape;
  TemplateSettings settings;
};

// The API's path of NAME[:TAG].
Result<std::string> TagPath(std::string_view name);
// The NAME:TAG under which an image is kept when nobody has named it. Each reference has its own.
Result<std::string> NameForImage(std::string_view reference);

// The names in a Dockerfile's FROM and --from that a template could have, for a build's
// `from_templates`. It errs towards too many, as the builder decides what each line means.
json::array PossibleTemplates(const std::string& dockerfile, const json::object& build_args);

// As in a Dockerfile: a JSON array is the program and its arguments, and all else is for a shell.
json::array CommandWords(const std::string& text);
// What Docker would run from an image with this `config`.
std::vector<std::string> ImageCommand(const json::object& config,
                                      const std::optional<std::string>& entrypoint,
                                      const Words& typed);

// Builds the first of `names`, with every tag given for that name. The caller adds the source and
// the registry logins.
Result<json::object> BuildBody(const BuildArguments& arguments);
// For `template update`.
Result<json::object> SettingsBody(const TemplateSettings& settings, bool no_policy);

// "NAME:PATH[:ro]", as an item of a create's `volumes`.
Result<json::object> VolumeUse(std::string_view text);

}  // namespace space::cli
