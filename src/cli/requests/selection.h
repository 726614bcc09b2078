// Commands that take any number of things: sandboxes by name or by label, and others by name.
#pragma once

#include "cli/client/client_command.h"

namespace space::cli {

struct Selection {
  Words sandboxes;
  Words labels;
  bool all = false;
};
void DeclareSelection(Syntax& syntax, Selection* selection);

// Fails if none was chosen. `verb` says what for.
Result<> RequireSelection(const Selection& selection, std::string_view verb);

// Runs the operation at `suffix` of each chosen sandbox's path, prints the ids of those for which
// it succeeded, and returns the exit code. A failure does not stop the others.
Async<int> OperateOnEach(ApiClient* client, Selection selection, Output output, std::string method,
                         std::string suffix, json::object body);

// Prints each name once it is gone. A failure does not stop the others.
Async<int> DeleteEach(ApiClient* client, std::vector<std::string> names,
                      std::function<Result<std::string>(const std::string&)> path_of);

}  // namespace space::cli
