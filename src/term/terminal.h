// The command line's surroundings: its output, its environment and its signals.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/json.h"
#include "io/stream.h"

namespace space::term {

// Empty if it is not set.
std::string GetEnv(const char* name);

void PrintLine(std::string_view line);
// A line on stderr, in the program's name.
void Notify(std::string_view message);
void PrintJson(const json::value& value);
void PrintJsonLine(const json::value& value);
// Aligned columns. Control characters in cells are escaped.
void PrintTable(const std::vector<std::vector<std::string>>& rows);
std::string ShellQuote(std::string_view text);
// "5m ago", from one of the API's times.
std::string Age(const std::string& timestamp);
std::string FormatSize(int64_t bytes);

// Takes over signals for this thread and for threads that it starts later.
Result<Fd> CatchSignals(std::initializer_list<int> signals);
Async<int> NextSignal(AsyncFd* signals);
// Gives them all their usual effect again.
void ReleaseSignals();

}  // namespace space::term
