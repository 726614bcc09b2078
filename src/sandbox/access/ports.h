// Sandboxes' TCP ports: which are open for previews, and the connections to them.
#pragma once

#include <map>

#include "io/stream.h"
#include "sandbox/sandboxes.h"
#include "store/exposure_table.h"

namespace space::sandbox {

// Accepts 1 to 65535, with no leading zero.
Result<uint16_t> ParsePort(std::string_view text);

class Ports {
 public:
  static constexpr size_t kMaxExposures = 64;
  // Per sandbox. Each uses two of the guest channel's calls, which leaves half for other requests.
  static constexpr size_t kMaxConnections = 256;

  Ports(db::Database* database, Sandboxes* sandboxes) : table_(database), sandboxes_(sandboxes) {}

  // Opening an open port changes nothing, unless the visibility differs: then its links and
  // connections end, as if it had been closed first.
  Async<Exposure> Open(OrgId org, SandboxId sandbox, uint16_t port, Visibility visibility);
  // Also cuts the connections that were made through it.
  Async<Exposure> Close(OrgId org, SandboxId sandbox, uint16_t port);
  Async<std::vector<Exposure>> List(OrgId org, SandboxId sandbox);
  // Searches all organisations. A port that is not open is kNotFound.
  Async<Exposure> Find(SandboxId sandbox, uint16_t port);

  // The sandbox is in use until the stream is closed. Its owner may reach any port, open or not.
  Async<std::shared_ptr<Stream>> Connect(OrgId org, SandboxId sandbox, uint16_t port);
  // The caller must have checked the client's right to this exposure.
  Async<std::shared_ptr<Stream>> Connect(Exposure exposure);

 private:
  struct Connection {
    std::string grant;  // Empty for the owner's.
    std::weak_ptr<Stream> stream;
  };

  Async<std::shared_ptr<Stream>> Dial(Exposure target);
  void Cut(const Exposure& exposure);

  store::ExposureTable table_;
  Sandboxes* sandboxes_;
  Semaphore changing_{1};
  std::multimap<SandboxId, Connection> connections_;
};

}  // namespace space::sandbox
