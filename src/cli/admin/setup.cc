// `space setup`: prepares what a first run would otherwise wait for.
#include "cli/admin/setup_firecracker.h"
#include "cli/grammar/commands.h"
#include "config/data_directory.h"
#include "image/builtin_templates.h"
#include "server/runtime_choice.h"
#include "term/terminal.h"

namespace space::cli {

Result<int> SetUp(const Arguments& arguments) {
  if (arguments.component == "firecracker") {
    TRY_ASSIGN(const std::string path, InstallFirecracker(arguments.source, arguments.sha256));
    term::PrintLine("Installed " + path + ". The next server uses it if a guest boots on it.");
    return 0;
  }
  for (const auto& [files, spec] : image::FindBuiltinTemplates(config::CacheDirectory(), Shape())) {
    const bool wanted = spec.name == arguments.component;
    if (wanted || spec.name == runtime::kBaseTemplate) TRY(files.Build(wanted && arguments.again));
    if (wanted)
      term::PrintLine(StrCat("The ", spec.name, " template is ready in ", files.directory()));
  }
  return 0;
}

}  // namespace space::cli
