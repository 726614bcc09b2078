// Turns what was typed about the network and secrets into the API's requests. The server's own
// parsers check it, so a mistake is named before a server is started.
#pragma once

#include "base/json.h"
#include "cli/grammar/syntax.h"
#include "policy/destination.h"

namespace space::cli {

struct NetworkArguments {
  Words allow;
  Words deny;
  Words networks;
  std::string policy;       // A file's path.
  std::string policy_text;  // That file's content, once ReadPolicyFile has run.

  // Call it only once, as the file may be a pipe.
  Result<> ReadPolicyFile();
};
void DeclareNetwork(Syntax& syntax, NetworkArguments* network);

struct SecretArguments {
  std::string name;
  Words hosts;
  Words headers;
  std::string source;
  Words strays;  // Words that `secret set` does not expect.
  Words query;
  Words paths;
  Words fields;
  std::optional<std::string> placeholder_prefix;
};

// What policy::Destination takes, or the URL of a whole site.
Result<policy::Destination> ParseDestination(std::string_view text);

bool HasPolicy(const NetworkArguments& network);
// The file's document, with --net, --allow and --deny added to it.
Result<json::object> PolicyBody(const NetworkArguments& network);
// For `net allow` and `net deny`.
Result<json::object> EditBody(bool allow, const Words& items);

// "[ENV=]NAME[@HOST[,HOST]]", as an item of a create's `secrets`.
Result<json::object> SecretUse(std::string_view text);
// For `secret set`: all but the value.
Result<json::object> SecretBody(const SecretArguments& secret);
// What came on stdin, without what an editor or `echo` puts around it.
Result<std::string> SecretValue(std::string_view input);

}  // namespace space::cli
