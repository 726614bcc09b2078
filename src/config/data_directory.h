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

// For the guest image and what is known about the host.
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

  // Whoever can write here chooses the key, the programs that run and the process that is stopped.
  Result<> CheckOwner() const;
  // Makes the directory, and holds it for as long as any copy of the descriptor is open.
  Result<Fd> Lock() const;
  static Result<> Announce(const Fd& lock, const std::string& url);
  std::optional<RunningServer> FindServer() const;
  // What the server's E2B clients take for their domain. It is announced before the URL is.
  Result<> AnnounceDomain(std::string_view domain) const;
  std::string ReadDomain() const;

  Result<std::string> ReadKey() const;
  Result<std::string> ReadOrMakeKey() const;

 private:
  std::string path_;
};

}  // namespace space::config
