// Commands and file watches. The guest holds their state and output; a session only records whose
// they are, so that streams can be found again by any server.
#pragma once

#include "guest_io/files.h"
#include "guest_io/process_io.h"
#include "sandbox/sandboxes.h"
#include "store/session_table.h"

namespace space::sandbox {

class Sessions {
 public:
  Sessions(db::Database* database, Sandboxes* sandboxes)
      : table_(database), sandboxes_(sandboxes) {}

  struct Started {
    Session session;
    int32_t pid = 0;  // 0 if it is not known.
  };

  // With a `request` that was seen before, these two return its session and start nothing. One that
  // is `fresh` is known not to have been. The caller opens `guest`, since that can take so long
  // that the request is no longer wanted.
  Async<Started> StartProcess(guest_io::Guest guest, OrgId org, RequestId request, bool fresh,
                              SandboxId sandbox, SessionKind kind, guest_io::Command spawn);
  Async<Session> StartWatch(guest_io::Guest guest, OrgId org, RequestId request, SandboxId sandbox,
                            guest_io::Watch watch);

  // Another session for a process that exists, such as one that a fork inherited.
  Async<Session> Join(guest_io::Guest guest, OrgId org, RequestId request, SandboxId sandbox,
                      std::string process);

  // For a caller that has proved its right to this very session.
  Async<Session> Find(std::string id);
  Async<Session> Get(OrgId org, SandboxId sandbox, std::string id);
  Async<std::vector<Session>> List(OrgId org, SandboxId sandbox, std::string after, size_t limit);
  // What has become of its process or watch.
  Async<guest_io::Presence> PresenceOf(Session session);
  // Ends its process or watch, and its streams with them.
  Async<Session> Revoke(Session session);
  // A session lives on past its expiry for as long as the guest remembers it.
  Async<> ForgetExpired();

 private:
  store::SessionTable table_;
  Sandboxes* sandboxes_;
};

}  // namespace space::sandbox
