// What handlers have found out about a request, for metrics, the log and the audit log. It never
// holds a credential or a query, and takes nothing from a body except a name.
#pragma once

#include <functional>
#include <string>

#include "base/id.h"

namespace space::http {

struct Trace {
  std::string id;
  std::string route;    // Such as "GET /v1/sandboxes/{id}". Never a client's text: it is a label.
  std::string subject;  // What the request is about, or has made.
  OrgId org;            // Set once the client has authenticated.
  std::string key;      // The name of its API key. Empty for a token.
  bool audited = false;
  OrgId affected;          // Another organisation, which an operator acts on.
  bool forwarded = false;  // The response is that of a sandbox's own server.

  // Called as the response begins. `open_ended` means a stream, whose length is not known.
  std::function<void(int status, bool open_ended)> on_response;
};

}  // namespace space::http
