#include "cli/builds/build_context.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

#include "base/files.h"

namespace space::cli {
namespace {

constexpr size_t kLargestDockerfile = kMiB;

Result<std::string> DefaultDockerfile(const std::string& folder) {
  for (const char* name : {"Dockerfile", "Containerfile"}) {
    if (Exists(JoinPath(folder, name))) return JoinPath(folder, name);
  }
  return MakeError(ErrorKind::kNotFound, Quote(folder), " has no Dockerfile; name one with -f");
}

// Reads the ignore file that the builder will choose.
Result<IgnoreRules> ReadIgnoreRules(const BuildContext& context) {
  std::vector<std::string> found = {context.dockerfile + ".dockerignore", ".dockerignore",
                                    ".containerignore"};
  std::erase_if(found,
                [&](const std::string& name) { return !Exists(JoinPath(context.folder, name)); });
  if (found.empty()) return IgnoreRules();
  const std::string path = JoinPath(context.folder, found.front());
  TRY_ASSIGN(const std::string real, RealPath(path));
  if (!real.starts_with(JoinPath(context.folder, ""))) {
    return MakeError(ErrorKind::kInvalid, Quote(path),
                     " leads out of the context, where the builder cannot read it");
  }
  TRY_ASSIGN(const std::string text, ReadFile(real));
  IgnoreRules rules(text);
  rules.Keep(found.front());
  rules.Keep(std::filesystem::path(real).lexically_relative(context.folder));
  rules.Keep(context.dockerfile);
  return rules;
}

class FolderWriter {
 public:
  FolderWriter(std::string folder, const IgnoreRules* ignored)
      : folder_(std::move(folder)), ignored_(*ignored) {}

  Result<> Write(int output) {
    // This format takes any bytes as a name, whatever the locale.
    TRY(Check(archive_write_set_format_gnutar(tar_.get())));
    TRY(Check(archive_write_set_bytes_per_block(tar_.get(), static_cast<int>(buffer_.size()))));
    TRY(Check(archive_write_set_bytes_in_last_block(tar_.get(), 1)));
    TRY(Check(archive_write_open_fd(tar_.get(), output)));
    TRY(AddContents(""));
    return Check(archive_write_close(tar_.get()));
  }

 private:
  Result<> Check(int64_t returned) {
    if (returned >= 0) return Ok();
    const char* why = archive_error_string(tar_.get());
    return MakeError(ErrorKind::kInternal,
                     "writing the archive: ", std::string_view(why != nullptr ? why : "it failed"));
  }

  Result<> AddContents(const std::string& prefix) {
    TRY_ASSIGN(const std::vector<std::string> names, ListDirectory(JoinPath(folder_, prefix)));
    for (const std::string& name : names) TRY(Add(prefix + name));
    return Ok();
  }

  Result<> Add(const std::string& name) {
    const std::string path = JoinPath(folder_, name);
    struct stat status{};
    TRY(CheckSystem(lstat(path.c_str(), &status), Quote(path)));
    const bool is_folder = S_ISDIR(status.st_mode);
    const bool is_file = S_ISREG(status.st_mode);
    if (ignored_.Excludes(name, is_folder) || !(is_folder || is_file || S_ISLNK(status.st_mode)))
      return Ok();

    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_copy_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), status.st_mode);
    archive_entry_set_mtime(entry.get(), status.st_mtime, 0);
    archive_entry_set_size(entry.get(), is_file ? status.st_size : 0);
    if (S_ISLNK(status.st_mode)) {
      std::error_code error;
      const std::string target = std::filesystem::read_symlink(path, error);
      if (error) return ErrnoError(error.value(), Quote(path));
      archive_entry_copy_symlink(entry.get(), target.c_str());
    }
    TRY(Check(archive_write_header(tar_.get(), entry.get())));
    if (is_file) return AddData(path, status.st_size);
    return is_folder ? AddContents(name + '/') : Ok();
  }

  Result<> AddData(const std::string& path, int64_t left) {
    TRY_ASSIGN(const Fd file, Open(path, O_RDONLY | O_NOFOLLOW));
    for (;;) {
      const ssize_t count = read(file.get(), buffer_.data(), buffer_.size());
      TRY(CheckSystem(count, "reading ", Quote(path)));
      left -= count;
      if (left < 0 || (count == 0 && left > 0))
        return MakeError(ErrorKind::kConflict, Quote(path), " changed while it was being read");
      if (count == 0) return Ok();
      TRY(Check(archive_write_data(tar_.get(), buffer_.data(), count)));
    }
  }

  std::string folder_;
  const IgnoreRules& ignored_;
  std::string buffer_ = std::string(64 * kKiB, '\0');
  std::unique_ptr<archive, decltype(&archive_write_free)> tar_{archive_write_new(),
                                                               archive_write_free};
};

}  // namespace

Result<BuildContext> FindBuildContext(const std::string& folder, const std::string& dockerfile) {
  BuildContext context;
  TRY_ASSIGN(context.folder, RealPath(folder));
  if (std::error_code ignored; !std::filesystem::is_directory(context.folder, ignored))
    return MakeError(ErrorKind::kInvalid, Quote(folder), " is not a folder");
  if (dockerfile == "-") {
    TRY_ASSIGN(context.dockerfile_text, ReadAll(STDIN_FILENO, kLargestDockerfile));
  } else {
    TRY_ASSIGN(const std::string path,
               dockerfile.empty() ? DefaultDockerfile(folder) : Result<std::string>(dockerfile));
    TRY_ASSIGN(const Fd file, Open(path, O_RDONLY));
    TRY_ASSIGN(context.dockerfile_text, ReadAll(file.get(), kLargestDockerfile));
    // A pipe has no real path.
    const std::string real = RealPath(path).value_or("");
    if (real.starts_with(JoinPath(context.folder, ""))) {
      context.dockerfile = std::filesystem::path(real).lexically_relative(context.folder);
    } else if (Exists(path + ".dockerignore")) {
      return MakeError(ErrorKind::kUnsupported, Quote(path + ".dockerignore"),
                       " would not apply; move it and its Dockerfile into the context");
    }
  }
  TRY_ASSIGN(context.ignored, ReadIgnoreRules(context));
  return context;
}

Result<> WriteFolderArchive(const std::string& folder, const IgnoreRules& ignored, int output) {
  return FolderWriter(folder, &ignored).Write(output);
}

}  // namespace space::cli
