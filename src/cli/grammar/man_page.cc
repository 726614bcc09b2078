#include <algorithm>

#include "base/strings.h"
#include "cli/grammar/syntax.h"

namespace space::cli {
namespace {

constexpr std::string_view kEnd = R"(.SH ENVIRONMENT
.TP
.BR SPACE_API_URL ", " SPACE_API_TOKEN
The server to talk to, and its key, unless \fB\-\-data\-dir\fR is given.
\fBspace env\fR prints them.
.TP
.B SPACE_DATA_DIR
The default for \fB\-\-data\-dir\fR.
.TP
.BR XDG_DATA_HOME ", " XDG_CACHE_HOME
Take the place of \fI\(ti/.local/share\fR and \fI\(ti/.cache\fR.
.SH FILES
.TP
.I \(ti/.local/share/space
The data directory: sandboxes, templates, volumes, keys, and the settings in \fIconfig.toml\fR.
.TP
.I \(ti/.cache/space
The guest images.
.SH SEE ALSO
The manual in \fIshare/doc/space\fR under the installation's prefix.
)";

// One line of text that roff neither obeys nor prettifies, so that it can be pasted into a shell.
std::string Escaped(std::string_view line) {
  std::string out = line.starts_with('.') ? "\\&" : "";
  for (const char c : line) {
    switch (c) {
      case '\\': out += "\\e"; break;
      case '-': out += "\\-"; break;
      case '\'': out += "\\(aq"; break;
      case '"': out += "\\(dq"; break;
      case '`': out += "\\(ga"; break;
      case '~': out += "\\(ti"; break;
      case '^': out += "\\(ha"; break;
      default: out += c;
    }
  }
  return out;
}

std::string Verbatim(std::string_view text) {
  if (text.empty()) return "";
  std::string out = ".PP\n.nf\n";
  for (const std::string_view line : Split(text, '\n')) out += Escaped(line) + '\n';
  return out + ".fi\n";
}

std::string Entry(const Parameter& parameter) {
  std::vector<std::string> head;
  if (!parameter.flags.empty())
    head.push_back(StrCat("\\fB", Escaped(Join(parameter.flags, ", ")), "\\fR"));
  if (!parameter.value.empty()) head.push_back(StrCat("\\fI", Escaped(parameter.value), "\\fR"));
  return StrCat(".TP\n", Join(head, " "), '\n', Escaped(parameter.help), '\n');
}

std::string Usage(const std::string& path, const Syntax& command) {
  std::string usage = StrCat(path, " [OPTIONS]");
  for (const Parameter& each : command.positionals) {
    const std::string word = each.value + (each.repeats() ? "..." : "");
    usage += each.required() ? StrCat(' ', word) : StrCat(" [", word, ']');
  }
  return usage + (command.command_words != nullptr ? " -- COMMAND..." : "");
}

void ForEachLeaf(const std::string& path, const Syntax& command, const auto& visit) {
  if (command.commands.empty()) visit(path, command);
  for (const Syntax& inner : command.commands)
    ForEachLeaf(StrCat(path, ' ', inner.names.front()), inner, visit);
}

bool Has(const std::vector<Parameter>& options, const Parameter& wanted) {
  return std::ranges::count(options, wanted.flags, &Parameter::flags) > 0;
}

std::vector<Parameter> OptionsOfEveryCommand(const Syntax& program) {
  std::optional<std::vector<Parameter>> common;
  ForEachLeaf("", program, [&](const std::string&, const Syntax& command) {
    if (!common) common = command.options;
    std::erase_if(*common, [&](const Parameter& each) { return !Has(command.options, each); });
  });
  return common.value_or(std::vector<Parameter>());
}

}  // namespace

std::string ManPage(const Syntax& program) {
  std::string page =
      StrCat(".TH SPACE 1 \"\" \"space " SPACE_VERSION "\"\n.nh\n.ad l\n.SH NAME\nspace \\- ",
             Escaped(program.summary), "\n.SH SYNOPSIS\n.B space\n.I COMMAND\n[OPTIONS]\n",
             Verbatim(program.footer), ".SH OPTIONS\nWithout a command:\n");
  const std::vector<Parameter> common = OptionsOfEveryCommand(program);
  for (const Parameter& option : program.options) page += Entry(option);
  page += ".PP\nWith any command:\n";
  for (const Parameter& option : common) page += Entry(option);

  page += ".SH COMMANDS\n";
  ForEachLeaf("space", program, [&](const std::string& path, const Syntax& command) {
    page += StrCat(".SS ", Escaped(Usage(path, command)), '\n', Escaped(command.summary), ".\n");
    for (size_t i = 1; i < command.names.size(); ++i)
      page += StrCat("Also called \\fB", Escaped(command.names[i]), "\\fR.\n");
    for (const Parameter& each : command.positionals) page += each.help.empty() ? "" : Entry(each);
    for (const Parameter& each : command.options) page += Has(common, each) ? "" : Entry(each);
    page += Verbatim(command.footer);
  });
  return page.append(kEnd);
}

}  // namespace space::cli
