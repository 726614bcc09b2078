// Copying files and folders between here and a sandbox or a volume, as one tar archive and with
// Docker's rules: a destination that is a folder or ends in a slash receives the source under its
// own name, a source that ends in "/." stands for its contents, and "-" is an archive on stdin or
// stdout.
#pragma once

#include "cli/client/api_client.h"

namespace space::cli {

struct Remote {
  ApiClient* client = nullptr;
  std::string sandbox;  // Its path in the API, or a volume's.
  std::string user;     // Empty for the default.
};

// "NAME:PATH". As in Docker, a local path with a colon starts with a slash or a dot.
std::optional<std::pair<std::string, std::string>> SplitRemote(const std::string& text);

Async<> CopyIn(Remote remote, std::string source, std::string destination);
// The sandbox is not trusted: nothing that it says can put a file outside `destination`.
Async<> CopyOut(Remote remote, std::string source, std::string destination);

// For each SRC:DST of --copy.
Result<> CheckCopies(const std::vector<std::string>& copies);
Async<> CopyAllIn(Remote remote, std::vector<std::string> copies);

}  // namespace space::cli
