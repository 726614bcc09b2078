// `space serve`: reads the settings, and takes the role that was asked for.
#include "cli/serve.h"

#include <sys/resource.h>

#include "base/files.h"
#include "cli/commands.h"

namespace space::cli {
namespace {

constexpr uint16_t kClusterPort = 7878;

Result<> ServeInCluster(Config config, const DataDirectory& data, std::string_view role) {
  if (config.cluster.secrets_dir.empty()) {
    return MakeError(ErrorKind::kInvalid,
                     "--role needs cluster.secrets_dir in the config; "
                     "`space cluster init DIR` fills such a directory");
  }
  if (!config.listen) config.listen = HostPort{"0.0.0.0", kClusterPort};
  return role == "api" ? ServeApi(std::move(config)) : ServeHost(std::move(config), data, true);
}

}  // namespace

Result<std::shared_ptr<tls::Acceptor>> OpenOperatorsTls(const TlsConfig& config) {
  TRY_ASSIGN(const std::string chain, ReadFile(config.certificate));
  TRY_ASSIGN(const std::string key, ReadFile(config.key));
  auto acceptor = tls::Acceptor::FromPem(chain, key);
  if (!acceptor) return acceptor.error().In("tls.certificate and tls.key");
  return acceptor;
}

void RaiseDescriptorLimit() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
}

Result<int> Serve(const Arguments& arguments) {
  const DataDirectory data(arguments.data_directory);
  TRY_ASSIGN(Config config, LoadConfig(arguments.config, data.path()));
  if (!arguments.listen.empty()) {
    TRY_ASSIGN(config.listen, HostPort::Parse(arguments.listen));
  }
  const ClusterArguments& cluster = arguments.cluster;
  if (!cluster.advertise.empty()) config.cluster.advertise = cluster.advertise;
  TRY(cluster.role.empty() ? ServeHost(std::move(config), data, false)
                           : ServeInCluster(std::move(config), data, cluster.role));
  return 0;
}

}  // namespace space::cli
