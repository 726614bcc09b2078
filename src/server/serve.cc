#include "server/serve.h"

#include <malloc.h>
#include <sys/resource.h>

#include "base/files.h"

namespace space::server {

Result<std::shared_ptr<tls::Acceptor>> OpenOperatorsTls(const config::TlsConfig& config) {
  TRY_ASSIGN(const std::string chain, ReadFile(config.certificate));
  TRY_ASSIGN(const std::string key, ReadFile(config.key));
  auto acceptor = tls::Acceptor::FromPem(chain, key);
  if (!acceptor) return acceptor.error().In("tls.certificate and tls.key");
  return acceptor;
}

void TuneProcess() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  // Otherwise each chunk of a transfer is given back to the kernel, and faulted in again.
  mallopt(M_MMAP_THRESHOLD, kMiB);
  mallopt(M_TRIM_THRESHOLD, 8 * kMiB);
}

bool IsLoopback(const HostPort& address) {
  return address.host.starts_with("127.") || address.host == "::1";
}

}  // namespace space::server
