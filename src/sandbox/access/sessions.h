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

  // If `request` was seen before, these two return its session and start nothing. `fresh` says that
  // it was not, which saves a lookup. The caller opens `guest`, because that can take so long that
  // the client no longer wants the request.
  Async<Started> StartProcess(guest_io::Guest guest, OrgId org, RequestId request, bool fresh,
                              SandboxId sandbox, SessionKind kind, guest_io::Command spawn);
  Async<Session> StartWatch(guest_io::Guest guest, OrgId org, RequestId request, SandboxId sandbox,
                            guest_io::Watch watch);

  // Another session for a process that exists, such as one that a fork inherited.
  Async<Session> Join(guest_io::Guest guest, OrgId org, RequestId request, SandboxId sandbox,
                      std::string process);

  // The caller must check the client's right to this session.
  Async<Session> Find(std::string id);
  Async<Session> Get(OrgId org, SandboxId sandbox, std::string id);
  Async<std::vector<Session>> List(OrgId org, SandboxId sandbox, std::string after, size_t limit);
  // Whether the session's process or watch is live, has ended, or is gone.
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
