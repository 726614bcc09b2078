// The server's own HTTP requests, which go out through the dialer.
#pragma once

#include "egress/dialer_keeper.h"
#include "egress/trust.h"
#include "http/message.h"
#include "policy/credentials.h"

namespace space::egress {

struct HttpReply {
  int status = 0;
  http::Fields headers;
  std::string body;
};

class HttpClient {
 public:
  HttpClient(DialerKeeper* dialer, UpstreamRoots* roots) : dialer_(dialer), roots_(roots) {}

  // Sends a whole message on a new connection. It follows no redirect.
  Async<HttpReply> Send(dialer::DialForServer to, bool tls, std::string request, Deadline deadline);
  // To a URL that a user gave, which therefore cannot be at a private address.
  Async<HttpReply> Post(policy::ServiceUrl url, http::Fields headers, std::string body,
                        Deadline deadline);

 private:
  DialerKeeper* dialer_;
  UpstreamRoots* roots_;
};

}  // namespace space::egress
