// Turns what `space secret set --kind` reads into the API's object for that kind of credential.
#pragma once

#include "base/json.h"
#include "cli/grammar/syntax.h"

namespace space::cli {

// From each `--with NAME=VALUE`.
Result<json::object> CredentialSettings(const Words& settings);
// `input` is a JSON object, what `aws configure export-credentials` prints, or a private key in
// PEM.
Result<json::object> CredentialFrom(std::string_view input, const json::object& settings);

}  // namespace space::cli
