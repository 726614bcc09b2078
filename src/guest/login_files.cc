#include "guest/login_files.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "guest/machine.h"
#include "wire/trust_paths.h"

namespace space::guest {
namespace {

bool IsCarried(std::string_view name) {
  static const std::set<std::string_view> kLeftOut = {
      // An account's own.
      "HOME", "LOGNAME", "MAIL", "PATH", "PWD", "SHELL", "TERM", "TMPDIR", "USER",
      // If sudo kept these, whoever may run one program as root could run any.
      "BASHOPTS", "BASH_ENV", "CDPATH", "CLASSPATH", "ENV", "GCONV_PATH", "IFS",
      "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "NODE_OPTIONS", "NODE_PATH", "PERL5LIB", "PERL5OPT",
      "PERLLIB", "PS4", "PYTHONHOME", "PYTHONINSPECT", "PYTHONPATH", "PYTHONUSERBASE", "RUBYLIB",
      "RUBYOPT", "SHELLOPTS", "ZDOTDIR", "_JAVA_OPTIONS",
      // With these, every create would have to write the files.
      "E2B_SANDBOX", "E2B_SANDBOX_ID", "E2B_TEMPLATE_ID", "SPACE_SANDBOX_ID"};
  return IsMadeOf(ToLower(name), "abcdefghijklmnopqrstuvwxyz_0123456789") &&
         (name.front() < '0' || name.front() > '9') && !kLeftOut.contains(name) &&
         !name.starts_with("LD_") && !name.starts_with("XDG_");
}

}  // namespace

Variables ForLogins(const wire::Identify& identity, const std::vector<std::string>& layered) {
  Variables variables;
  for (const std::string& entry : identity.env) {
    if (std::string name = entry.substr(0, entry.find('=')); IsCarried(name))
      variables.emplace(std::move(name), "");
  }
  for (const std::string& entry : layered) {
    const size_t equals = entry.find('=');
    if (const auto found = variables.find(entry.substr(0, equals)); found != variables.end())
      found->second = entry.substr(equals + 1);
  }
  return variables;
}

std::string AsProfile(const Variables& variables) {
  std::string text;
  for (const auto& [name, value] : variables) {
    text += StrCat("[ -n \"${", name, "+set}\" ] || export ", name, "='",
                   boost::replace_all_copy(value, "'", "'\\''"), "'\n");
  }
  return text;
}

std::string AsPamEnvironment(const Variables& variables) {
  constexpr size_t kLongestLine = 1000;  // Older versions stop reading at a line of 1,024.
  std::string text;
  for (const auto& [name, value] : variables) {
    const std::string line = StrCat(name, "=\"", value, "\"\n");
    if (line.size() <= kLongestLine && value.find_first_of("\n\r#\"'\\") == std::string::npos)
      text += line;
  }
  return text;
}

// Not env_file, which sudo-rs lacks. Each is kept only with this value, or a caller who may run one
// program as root could choose its PAGER or its roots.
std::string AsSudoers(const Variables& variables) {
  std::string text;
  for (const auto& [name, value] : variables) {
    if (IsMadeOf(ToLower(value), "abcdefghijklmnopqrstuvwxyz0123456789_-./:@+=,"))
      text += StrCat("Defaults env_keep += \"", name, '=', value, "\"\n");
  }
  return text;
}

Result<> LoginFiles::Publish(Variables variables) {
  if (published_ == variables) return Ok();
  published_.reset();
  TRY(PublishFile(wire::kLoginProfile, AsProfile(variables), 0644));
  TRY(PublishFile(wire::kLoginPamEnvironment, AsPamEnvironment(variables), 0644));
  TRY(PublishFile(wire::kLoginSudoers, AsSudoers(variables), 0440));
  published_ = std::move(variables);
  return Ok();
}

}  // namespace space::guest
