// Copies bytes both ways between the guest and an upstream. Each direction ends by itself.
#pragma once

#include "gateway/client.h"

namespace space::gateway {

class Tunnel {
 public:
  // Starts copying from the upstream at once. The caller must then call Run or Abandon.
  Tunnel(Client* client, Line* upstream, Log::Flow* flow, Redactor redactor = {});

  // With `unclassified`, the tunnel is cut if the guest's first bytes turn out to be HTTP or TLS.
  Task<> Run(bool unclassified = false);
  // Closes the upstream and leaves the guest's line as it is.
  Task<> Abandon();
  bool upstream_spoke() const { return upstream_spoke_; }

 private:
  Async<> Send(bool unclassified);
  Async<> Receive();
  Task<> CutIfFailed(Async<> direction);

  Client* client_;
  Line* upstream_;
  Log::Flow* flow_;
  Redactor redactor_;
  bool upstream_spoke_ = false;
  bool abandoned_ = false;
  TaskGroup receiving_;
};

}  // namespace space::gateway
