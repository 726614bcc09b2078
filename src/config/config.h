// The server's settings. docs/reference/configuration.md lists the keys.
#pragma once

#include <optional>
#include <string>

#include "api/e2b/names.h"
#include "api/monitoring/operations_options.h"
#include "cluster/settings.h"
#include "host/vm_host.h"
#include "http/server.h"
#include "image/build_options.h"
#include "io/socket.h"
#include "sandbox/sandboxes.h"

namespace space::config {

struct EgressConfig {
  dialer::Settings dialer;
  std::string extra_roots;  // As tls/trust.h indexes them.
  Duration log_retention = 7 * 24h;
  policy::Profiles profiles;
  egress::SourceMap sources;
};

struct TlsConfig {
  // The operator's certificate and key. With neither, the server issues its own from its root.
  std::string certificate;
  std::string key;
  std::optional<bool> required;

  bool is_required() const { return required.value_or(!certificate.empty()); }
};

struct Config {
  std::optional<HostPort> listen;
  // If unset, the server finds out by booting a guest. On KVM that takes about a second.
  std::optional<vmm::VmmKind> runtime;
  std::optional<vmm::Accelerator> accelerator;
  Duration boot_test_timeout = 10s;
  std::string qemu = "qemu-system-x86_64";
  std::string firecracker;  // Empty: the one that `space setup` installed, or else on PATH.
  std::string firecracker_seccomp_filter;
  bool allow_unsafe_balloon = false;
  vmm::IoLimits io;
  bool substitute_runtime = false;
  uid_t uid_base = 0x7000'0000;  // Above the ranges that systemd and useradd give out.
  host::VmHostOptions worker;
  sandbox::Capacity capacity;
  sandbox::Queueing queueing;
  Duration idle_timeout = kUsualIdleTimeout;
  http::ServerLimits http;
  std::string preview_domain = "localhost";
  api::e2b::Site e2b;  // With no port, it uses the listener's.
  TlsConfig tls;
  EgressConfig egress;
  sandbox::CheckpointOptions checkpoints;
  keys::KeySources keys;
  image::BuildOptions builds;
  cluster::Settings cluster;
  api::OperationsOptions operations;
};

// `source` names the file in errors.
Result<Config> ParseConfig(std::string_view text, std::string_view source);
// With no `path`, it reads config.toml in the data directory, if that exists.
Result<Config> LoadConfig(const std::string& path, const std::string& data_directory);

}  // namespace space::config
