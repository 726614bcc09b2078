// `space setup`: prepares what a first run would otherwise wait for.
#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "base/crypto.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "cli/admin/commands.h"
#include "config/data_directory.h"
#include "image/builtin_templates.h"
#include "server/runtime_choice.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr std::string_view kOfficialSha256 =
    "32e3cdcd4081f91fe2b024a266f57dcb3b4e5fec5033e0cb22467ad7f7820bda";
constexpr std::string_view kOfficialReleases =
    "https://github.com/firecracker-microvm/firecracker/releases/download";
constexpr size_t kLargestDownload = 128 * kMiB;

Result<std::string> Download(const std::string& url) {
  Result<std::string> bytes =
      CaptureOutput({"curl", "--fail", "--silent", "--show-error", "--location", "--proto-redir",
                     "=https", "--connect-timeout", "20", "--max-time", "600", "--url", url},
                    kLargestDownload);
  if (!bytes) return bytes.error().In("downloading " + url);
  return bytes;
}

// Reads one member into memory, so the archive decides nothing about where files go.
Result<std::string> Extract(const std::string& bytes, const std::string& name) {
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_format_tar(reader.get());
  archive_entry* entry = nullptr;
  if (archive_read_open_memory(reader.get(), bytes.data(), bytes.size()) == ARCHIVE_OK) {
    while (archive_read_next_header(reader.get(), &entry) == ARCHIVE_OK) {
      const char* path = archive_entry_pathname(entry);
      const int64_t size = archive_entry_size(entry);
      if (path == nullptr || BaseName(path) != name || size <= 0 ||
          size > int64_t{kLargestDownload})
        continue;
      std::string content(size, '\0');
      if (archive_read_data(reader.get(), content.data(), content.size()) == size) return content;
    }
  }
  return MakeError(ErrorKind::kInvalid, "the release's archive holds no ", name);
}

// Downloads the pinned release and installs it if its archive has the right digest. `releases` is a
// mirror of the official download folder, and `sha256` another digest than the official archive's.
// Either may be empty. Returns the program's path.
Result<std::string> InstallFirecracker(std::string releases, std::string_view sha256) {
  if (releases.empty()) releases = kOfficialReleases;
  const std::string url = JoinPath(
      releases, StrCat(server::kFirecrackerRelease, '/', server::FirecrackerName(), ".tgz"));
  term::Notify("downloading " + url);
  TRY_ASSIGN(const std::string bytes, Download(url));
  const std::string wanted = ToLower(sha256.empty() ? kOfficialSha256 : sha256);
  if (const std::string actual = ToHex(Sha256(bytes)); actual != wanted) {
    return MakeError(ErrorKind::kInvalid, "nothing was installed: the download's SHA-256 is ",
                     actual, ", and should be ", Quote(wanted));
  }
  TRY_ASSIGN(const std::string program, Extract(bytes, server::FirecrackerName()));
  TRY(MakeDirectories(config::CacheDirectory(), 0700));
  const std::string path = JoinPath(config::CacheDirectory(), server::FirecrackerName());
  const std::string earlier = server::InstalledFirecracker().value_or(path);
  TRY(ReplaceFile(path, program, 0755));
  if (earlier != path) {
    term::Notify(
        StrCat("sandboxes that ", earlier, " has saved will keep their files, but only it can ",
               "load their memory: wake them with --boot-from-disk, or name it in vm.firecracker"));
  }
  return path;
}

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
