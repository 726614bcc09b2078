#pragma once

#include "cli/client/api_client.h"

namespace space::cli {

// Starts `command` in the sandbox at the path `sandbox`, joined to this program's stdin, stdout,
// stderr and signals, and returns its exit code. With `terminal` it gets one, as large as ours.
// If the server is lost and soon comes back, the command's output carries on with no gap.
// Meanwhile it shows the sandbox's network questions, and at a terminal takes their answers.
Async<int> RunInForeground(ApiClient* client, std::string sandbox, json::object command,
                           bool terminal);

// Stdin may be a file, and it is shared with the shell, so it cannot be made non-blocking. A thread
// copies it to a socket. Nothing can interrupt that thread's read, so it ends with the program.
Result<Fd> StdinAsSocket();

}  // namespace space::cli
