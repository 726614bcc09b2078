// Where one server keeps everything.
//
//   api-key, config.toml, server.*, tls-root.*      belong to whoever runs `space`
//   state/                                          all that the server itself can see
#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "launcher/launcher.h"

namespace space::config {

// The state directory, as the confined server sees it.
inline constexpr std::string_view kState = "/state";

// Where guest images, and facts found out about the host, are cached.
std::string CacheDirectory();

struct RunningServer {
  int pid = 0;
  std::string url;  // Empty until it listens.
};

class DataDirectory {
 public:
  // An empty `path` means $SPACE_DATA_DIR, or else the user's default.
  explicit DataDirectory(const std::string& path);

  const std::string& path() const { return path_; }
  std::string Path(std::string_view name) const;
  // The same for every spelling of the path.
  launcher::Instance Instance() const;

  // Fails if another user controls the directory. They could choose the API key, the programs that
  // run, and the process that `space shutdown` stops.
  Result<> CheckOwner() const;
  // Makes the directory, and locks it for as long as any copy of the descriptor is open.
  Result<Fd> Lock() const;
  static Result<> Announce(const Fd& lock, const std::string& url);
  std::optional<RunningServer> FindServer() const;
  // Records the domain for the server's E2B clients. Call it before announcing the URL.
  Result<> AnnounceDomain(std::string_view domain) const;
  std::string ReadDomain() const;

  Result<std::string> ReadKey() const;
  Result<std::string> ReadOrMakeKey() const;

 private:
  std::string path_;
};

}  // namespace space::config
