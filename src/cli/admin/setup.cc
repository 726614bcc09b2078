// `space setup`: prepares what a first run would otherwise wait for.
#include "cli/admin/commands.h"
#include "cli/admin/setup_firecracker.h"
#include "config/data_directory.h"
#include "image/builtin_templates.h"
#include "server/runtime_choice.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

class SetupCommand final : public Command {
  const std::string& component_ =
      Positional("WHAT", "base, code-interpreter-v1, builder: an image; firecracker: its release",
                 {.choices = {"base", "code-interpreter-v1", "builder", "firecracker"}});
  const bool& again_ = Flag("--again", "Build the image afresh, with today's packages");
  const std::string& source_ =
      Option("--from", "URL", "A mirror of Firecracker's release downloads");
  const std::string& sha256_ =
      Option("--sha256", "HEX", "The archive's digest, if it is not the official one");

  Result<int> Run(const std::string& /*data_directory*/) override {
    if (component_ == "firecracker") {
      TRY_ASSIGN(const std::string path, InstallFirecracker(source_, sha256_));
      term::PrintLine("Installed " + path + ". The next server uses it if a guest boots on it.");
      return 0;
    }
    for (const auto& [files, spec] :
         image::FindBuiltinTemplates(config::CacheDirectory(), Shape())) {
      const bool wanted = spec.name == component_;
      if (wanted || spec.name == runtime::kBaseTemplate) TRY(files.Build(wanted && again_));
      if (wanted)
        term::PrintLine(StrCat("The ", spec.name, " template is ready in ", files.directory()));
    }
    return 0;
  }
};

}  // namespace

void AddSetupCommand(Syntax& parent) {
  parent.Add<SetupCommand>("setup", "Prepare what the first run would otherwise wait for");
}

}  // namespace space::cli
