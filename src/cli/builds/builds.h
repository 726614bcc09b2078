// Running a build from the command line. Its log goes to stderr.
#pragma once

#include "cli/builds/ignore_rules.h"
#include "cli/builds/registry_logins.h"
#include "cli/client/api_client.h"

namespace space::cli {

// Each returns the upload's id.
Async<std::string> UploadArchive(ApiClient* client, int file);
Async<std::string> UploadFolder(ApiClient* client, std::string folder, IgnoreRules ignored);

// Starts it, and returns it once it has succeeded. A signal cancels it, and then ends this program.
// With `quiet`, the end of the log is printed only if it fails.
Async<json::object> RunBuild(ApiClient* client, json::object body, bool quiet);
// Gives each line of a build's log to `consume`, and returns the build once it has ended.
Async<json::object> FollowBuild(ApiClient* client, std::string id,
                                std::function<void(std::string)> consume);

// Adds the user's logins to a build's `body`, and says which could not be used.
void SetLogins(json::object& body, const RegistryUse& use);

// What the API says of NAME[:TAG]. Empty if there is no such template.
Async<json::object> FindVariant(ApiClient* client, std::string name);

struct ImageArguments {
  std::string reference;
  std::string pull_when = "missing";
  bool quiet = false;
};

// The template to use for --image: the organisation's own of that name, or else one that is pulled
// now or was before. `config` gets the image's config.
Async<std::string> TemplateForImage(ApiClient* client, ImageArguments image, json::object* config);

Async<int> DropBuildCache(ApiClient* client);

}  // namespace space::cli
