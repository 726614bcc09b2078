// Commands that take any number of things: sandboxes by name or by label, and others by name.
#pragma once

#include "cli/client/api_client.h"

namespace space::cli {

// Fails if none was chosen. `verb` says what for.
Result<> RequireSelection(const Arguments& arguments, std::string_view verb);

// Runs the operation at `suffix` of each chosen sandbox's path, prints the ids of those for which
// it succeeded, and returns the exit code. One that fails does not keep the others from it.
Async<int> OperateOnEach(ApiClient* client, const Arguments* arguments, std::string method,
                         std::string suffix, json::object body);

// Prints each name once it is gone. One that cannot be removed does not keep the others from it.
Async<int> DeleteEach(ApiClient* client, std::vector<std::string> names,
                      std::function<Result<std::string>(const std::string&)> path_of);

}  // namespace space::cli
