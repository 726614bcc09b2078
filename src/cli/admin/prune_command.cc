// `space prune`: frees the disk that holds nothing of a user's.
#include "base/files.h"
#include "cli/admin/cache_pruning.h"
#include "cli/grammar/commands.h"
#include "config/data_directory.h"
#include "image/builtin_templates.h"
#include "server/runtime_choice.h"
#include "term/terminal.h"

namespace space::cli {

Result<int> PruneDisk(const Arguments& arguments) {
  std::set<std::string> kept;
  if (!arguments.all) {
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

  // None is started for this: it would build the image that has just been removed.
  const bool named = arguments.data_directory.empty() && !term::GetEnv("SPACE_API_URL").empty();
  if (!named && !config::DataDirectory(arguments.data_directory).FindServer()) {
    term::Notify("no server is running, so the layers that builds have cached are left");
    return 0;
  }
  TRY(PruneBuildCache(arguments));
  term::PrintLine("Dropped the layers that builds had cached");
  return 0;
}

}  // namespace space::cli
