// `space prune`: frees disk space, without touching any user's data.
#include "base/files.h"
#include "cli/admin/cache_pruning.h"
#include "cli/admin/commands.h"
#include "cli/builds/builds.h"
#include "cli/client/client_command.h"
#include "config/data_directory.h"
#include "image/builtin_templates.h"
#include "server/runtime_choice.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

class PruneCommand final : public Command {
  const bool& all_ = Flag("--all", "Also the built-in images in use, and Firecracker");

  Result<int> Run(const std::string& data_directory) override {
    std::set<std::string> kept;
    if (!all_) {
      if (const auto firecracker = server::InstalledFirecracker())
        kept.insert(BaseName(*firecracker));
      for (const image::BuiltinTemplate& each :
           image::FindBuiltinTemplates(config::CacheDirectory(), Shape()))
        kept.insert(BaseName(each.image.directory()));
    }
    TRY_ASSIGN(const std::vector<Pruned> pruned, PruneCache(config::CacheDirectory(), kept));
    int64_t total = 0;
    for (const auto& [name, bytes] : pruned) {
      term::PrintLine(StrCat("Removed ", Printable(name), " (", term::FormatSize(bytes), ')'));
      total += bytes;
    }
    term::PrintLine(StrCat("Freed ", term::FormatSize(total), " in ", config::CacheDirectory()));

    // No server is started for this: it would build the image that has just been removed.
    const bool named = data_directory.empty() && !term::GetEnv("SPACE_API_URL").empty();
    if (!named && !config::DataDirectory(data_directory).FindServer()) {
      term::Notify("no server is running, so the layers that builds have cached are left");
      return 0;
    }
    TRY(WithServer(data_directory, /*may_initialise=*/false, DropBuildCache));
    term::PrintLine("Dropped the layers that builds had cached");
    return 0;
  }
};

}  // namespace

void AddPruneCommand(Syntax& parent) {
  parent.Add<PruneCommand>("prune", "Free disk: outdated images and cached layers").footer =
      "It never removes a sandbox, a checkpoint, a volume or a template of yours.";
}

}  // namespace space::cli
