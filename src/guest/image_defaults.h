// Fills in what a request leaves to the image: its user, and where relative paths start.
#pragma once

#include "wire/messages.h"

namespace space::guest {

// A path that is absolute or starts with ~ is returned unchanged.
std::string FromWorkdir(const wire::Configure& image, std::string_view path);
// Adds the variables that make clients trust the gateway. They yield to the sandbox's and the
// image's.
void AddTrustVariables(wire::Identify* identity);
// The image's variables, and then the sandbox's.
std::vector<std::string> LayerEnvironment(const wire::Configure& image,
                                          const wire::Identify& identity);

template <typename Request>
void ApplyDefaults(const wire::Configure& image, Request* request) {
  if constexpr (requires { request->user; }) {
    if (request->user.empty()) request->user = image.user;
  }
  if constexpr (requires { request->cwd; }) request->cwd = FromWorkdir(image, request->cwd);
  if constexpr (requires { request->path; }) request->path = FromWorkdir(image, request->path);
  if constexpr (requires { request->new_path; })
    request->new_path = FromWorkdir(image, request->new_path);
  if constexpr (requires { request->files; }) {
    for (auto& file : request->files) ApplyDefaults(image, &file.target);
  }
  if constexpr (requires { request->roots; }) {
    for (std::string& root : request->roots) root = FromWorkdir(image, root);
  }
}

}  // namespace space::guest
