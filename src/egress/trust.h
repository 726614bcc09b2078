#pragma once

#include "base/fd.h"
#include "io/thread_pool.h"
#include "tls/authority.h"

namespace space::egress {

// The CA certificates that gateways verify upstream servers against.
class UpstreamRoots {
 public:
  // `extra` must already be indexed by tls::IndexRoots.
  UpstreamRoots(ThreadPool* threads, std::string system_pem, std::string extra)
      : threads_(threads), system_pem_(std::move(system_pem)), extra_(std::move(extra)) {}

  // A sealed file for tls::MakeClientContext. The first call makes it.
  Async<const Fd*> File();

 private:
  ThreadPool* threads_;
  std::string system_pem_;
  std::string extra_;
  Fd file_;
  Semaphore making_{1};
};

}  // namespace space::egress
