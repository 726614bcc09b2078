// Carries the sandbox's variables through sudo, su and logins, which start from a clean
// environment. The host points their settings at the files that this keeps.
#pragma once

#include <map>

#include "base/result.h"
#include "wire/messages.h"

namespace space::guest {

using Variables = std::map<std::string, std::string>;

// The variables that `identity` names, with their values in `layered`. It leaves out those that
// describe an account, those that make a program load code, and those that differ in every clone.
Variables ForLogins(const wire::Identify& identity, const std::vector<std::string>& layered);

// For sh. It sets only what is unset.
std::string AsProfile(const Variables& variables);
// For pam_env, which has no escapes. It leaves out the values that would need one.
std::string AsPamEnvironment(const Variables& variables);
std::string AsSudoers(const Variables& variables);

class LoginFiles {
 public:
  // Writes only on a change, so a clone with no variables of its own writes nothing.
  Result<> Publish(Variables variables);

 private:
  std::optional<Variables> published_;
};

}  // namespace space::guest
