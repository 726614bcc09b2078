#include "cli/copy.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/files.h"
#include "base/id.h"
#include "cli/console.h"

namespace space::cli {
namespace {

constexpr int kMaxDepth = 256;

Async<json::object> FileCall(const Remote* remote, std::string verb, json::object body) {
  if (!remote->is_volume) body["user"] = remote->user;
  return remote->client->Call("POST", StrCat(remote->sandbox, "/files:", verb), std::move(body));
}

std::string ContentsTarget(const Remote& remote, const std::string& path, http::Fields query) {
  query.emplace_back("path", path);
  if (!remote.is_volume) query.emplace_back("user", remote.user);
  return StrCat(remote.sandbox, "/files", http::FormatQuery(query));
}

// In a sandbox, the slash makes a link to a folder count as a folder.
Task<bool> IsFolder(const Remote* remote, std::string path) {
  const Result<json::object> found = co_await FileCall(remote, "stat", {{"path", path + '/'}});
  co_return found &&
      (!remote->is_volume || StringAt(ObjectAt(*found, "entry"), "file_type") == "directory");
}

bool NamesContents(std::string_view source) {
  const std::string name = BaseName(source);
  return name.empty() || name == "." || name == ".." || name == "~";
}

Async<> SendFile(const Remote* remote, std::string source, std::string destination, mode_t mode) {
  CO_TRY_ASSIGN(const Fd file, Open(source, O_RDONLY));
  const std::string octal = StrCat(mode >> 6 & 7, mode >> 3 & 7, mode & 7);
  const Result<json::object> sent = co_await remote->client->Upload(
      ContentsTarget(*remote, destination, {{"mode", octal}}), file.get());
  co_return sent ? Ok() : sent.error().In(StrCat("copying ", Quote(source)));
}

Async<> SendLink(const Remote* remote, std::string source, std::string destination) {
  std::error_code error;
  const std::string target = std::filesystem::read_symlink(source, error);
  if (error) co_return ErrnoError(error.value(), Quote(source));
  const json::object link = {{"path", destination}, {"target", target}};
  if (co_await FileCall(remote, "symlink", link)) co_return Ok();
  std::ignore = co_await FileCall(remote, "remove", {{"path", destination}});
  CO_TRY(co_await FileCall(remote, "symlink", link));
  co_return Ok();
}

// A link is followed only at the top, where the user named it.
Async<> SendTree(const Remote* remote, std::string source, std::string destination, int depth) {
  struct stat status{};
  if (fstatat(AT_FDCWD, source.c_str(), &status, depth == 0 ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
    co_return SystemError(Quote(source));
  if (S_ISLNK(status.st_mode) && remote->is_volume) {
    co_return MakeError(
        ErrorKind::kUnsupported, Quote(source),
        " is a link; to copy links, mount the volume in a sandbox and use `space cp`");
  }
  if (S_ISLNK(status.st_mode)) co_return co_await SendLink(remote, source, destination);
  if (!S_ISDIR(status.st_mode)) {
    if (S_ISREG(status.st_mode) || depth == 0)
      co_return co_await SendFile(remote, source, destination, status.st_mode);
    Notify(StrCat("skipping ", Quote(source), ", which is not a file, folder or link"));
    co_return Ok();
  }
  CO_TRY(co_await FileCall(remote, "mkdir",
                           {{"path", destination}, {"mode", (status.st_mode & 0777) | 0700}}));
  CO_TRY_ASSIGN(const std::vector<std::string> names, ListDirectory(source));
  for (const std::string& name : names) {
    CO_TRY(
        co_await SendTree(remote, JoinPath(source, name), JoinPath(destination, name), depth + 1));
  }
  co_return Ok();
}

// Everything below is made relative to an open directory, and follows no link.
struct Place {
  int directory = AT_FDCWD;
  std::string name;
};

// `make` creates it under a temporary name, so that what was there stays whole if that fails.
Async<> Replace(Place place, std::function<Async<>(std::string)> make) {
  const std::string temporary = ".space-" + NewUuid();
  Result<> made = co_await make(temporary);
  if (made &&
      renameat(place.directory, temporary.c_str(), place.directory, place.name.c_str()) < 0) {
    made = SystemError("writing ", Quote(place.name));
  }
  if (!made) unlinkat(place.directory, temporary.c_str(), 0);
  co_return made;
}

Async<> ReceiveFile(const Remote* remote, std::string source, Place place, mode_t mode) {
  CO_TRY_ASSIGN(const Fd file,
                OpenAt(place.directory, place.name, O_WRONLY | O_CREAT | O_EXCL, mode));
  co_return co_await remote->client->Download(
      ContentsTarget(*remote, source, {}),
      [&](std::string_view piece) { return WriteAll(file.get(), piece); });
}

Async<> MakeLink(std::string target, Place place) {
  co_return CheckSystem(symlinkat(target.c_str(), place.directory, place.name.c_str()),
                        "making a link");
}

Async<> ReceiveEntry(const Remote* remote, std::string source, json::object entry, Place place,
                     int depth);

Async<> ReceiveContents(const Remote* remote, std::string source, int directory, int depth) {
  if (depth > kMaxDepth)
    co_return MakeError(ErrorKind::kTooLarge, "folders nest more than ", kMaxDepth, " deep");
  for (size_t offset = 0;;) {
    CO_TRY_ASSIGN(const json::object page,
                  co_await FileCall(remote, "list", {{"path", source}, {"offset", offset}}));
    for (const json::value& entry : ArrayAt(page, "entries")) {
      const std::string name = entry.is_object() ? StringAt(entry.get_object(), "name") : "";
      if (name.empty() || name == "." || name == ".." ||
          name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
        co_return MakeError(ErrorKind::kGuest, "the sandbox listed the impossible name ",
                            Quote(name));
      }
      CO_TRY(co_await ReceiveEntry(remote, JoinPath(source, name), entry.get_object(),
                                   {directory, name}, depth + 1));
      ++offset;
    }
    if (!BoolAt(page, "truncated") || ArrayAt(page, "entries").empty()) co_return Ok();
  }
}

Async<> ReceiveEntry(const Remote* remote, std::string source, json::object entry, Place place,
                     int depth) {
  const std::string type = StringAt(entry, "file_type");
  const mode_t mode = IntAt(entry, "mode") & 0777;
  if (type == "file") {
    co_return co_await Replace(place, [&](std::string name) {
      return ReceiveFile(remote, source, {place.directory, std::move(name)}, mode);
    });
  }
  if (type == "symlink") {
    co_return co_await Replace(place, [&](std::string name) {
      return MakeLink(StringAt(entry, "symlink_target"), {place.directory, std::move(name)});
    });
  }
  if (type != "directory") {
    Notify(StrCat("skipping ", Quote(source), ", which is not a file, folder or link"));
    co_return Ok();
  }
  if (mkdirat(place.directory, place.name.c_str(), mode | 0700) < 0 && errno != EEXIST) {
    co_return SystemError("making the folder ", Quote(place.name));
  }
  CO_TRY_ASSIGN(const Fd directory,
                OpenAt(place.directory, place.name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  co_return co_await ReceiveContents(remote, source, directory.get(), depth);
}

// With no colon, it goes to the user's home.
std::pair<std::string, std::string> SplitCopy(const std::string& copy) {
  const size_t colon = copy.rfind(':');
  if (colon == std::string::npos) return {copy, "~/"};
  return {copy.substr(0, colon), copy.substr(colon + 1)};
}

}  // namespace

std::optional<std::pair<std::string, std::string>> SplitRemote(const std::string& text) {
  const size_t colon = text.find(':');
  if (colon == std::string::npos || text.starts_with('/') || text.starts_with('.'))
    return std::nullopt;
  return std::pair(text.substr(0, colon), text.substr(colon + 1));
}

Async<> CopyIn(Remote remote, std::string source, std::string destination) {
  if (destination.empty()) destination = "~/";
  const bool into = destination.ends_with('/') || co_await IsFolder(&remote, destination);
  if (into && !NamesContents(source)) destination = JoinPath(destination, BaseName(source));
  co_return co_await SendTree(&remote, source, destination, 0);
}

Async<> CopyOut(Remote remote, std::string source, std::string destination) {
  if (source.empty()) source = "~";
  CO_TRY_ASSIGN(const json::object found, co_await FileCall(&remote, "stat", {{"path", source}}));
  json::object entry = ObjectAt(found, "entry");
  // Made here, a link would be the destination itself, and lead the next copy wherever it points.
  if (StringAt(entry, "file_type") == "symlink") {
    const bool folder = co_await IsFolder(&remote, source);
    entry = {{"file_type", folder ? "directory" : "file"}, {"mode", folder ? 0755 : 0644}};
  }
  std::error_code ignored;
  const bool into = NamesContents(source) || destination.ends_with('/') ||
                    std::filesystem::is_directory(destination, ignored);
  if (into) CO_TRY(MakeDirectories(destination, 0777));
  CO_TRY_ASSIGN(const Fd directory,
                Open(into ? destination : ParentPath(destination), O_RDONLY | O_DIRECTORY));
  if (NamesContents(source))
    co_return co_await ReceiveContents(&remote, source, directory.get(), 0);
  co_return co_await ReceiveEntry(&remote, source, std::move(entry),
                                  {directory.get(), BaseName(into ? source : destination)}, 0);
}

Result<> CheckCopies(const std::vector<std::string>& copies) {
  for (const std::string& copy : copies) {
    const std::string source = SplitCopy(copy).first;
    if (access(source.c_str(), R_OK) < 0) return SystemError("--copy ", Quote(source));
  }
  return Ok();
}

Async<> CopyAllIn(Remote remote, std::vector<std::string> copies) {
  for (const std::string& copy : copies) {
    const auto [source, destination] = SplitCopy(copy);
    CO_TRY(co_await CopyIn(remote, source, destination));
  }
  co_return Ok();
}

}  // namespace space::cli
