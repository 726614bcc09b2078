// Turns what was typed about templates, images and volumes into the API's requests.
#pragma once

#include "base/json.h"
#include "cli/grammar/commands.h"

namespace space::cli {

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
std::vector<std::string> ImageCommand(const json::object& config, const Arguments& arguments);

// A build of the first of `names` and its other tags, with all but its source and its logins.
Result<json::object> BuildBody(const Arguments& arguments);
// For `template update`.
Result<json::object> SettingsBody(const Arguments& arguments);

// "NAME:PATH[:ro]", as an item of a create's `volumes`.
Result<json::object> VolumeUse(std::string_view text);

}  // namespace space::cli
