// `space serve`: reads the settings, and takes the role that was asked for.
#include "base/byte_order_mark.h"
#include "base/files.h"
#include "base/log_fields.h"
#include "cli/grammar/commands.h"
#include "server/serve.h"

namespace space::cli {
namespace {

Result<> PrepareOperations(api::OperationsOptions* options, bool in_cluster) {
  const bool json_logs = options->json_logs.value_or(in_cluster);
  if (json_logs) UseJsonLogs();
  if (!options->log_requests) options->log_requests = json_logs;
  if (options->metrics_token_file.empty()) return Ok();
  const Result<std::string> token = ReadFile(options->metrics_token_file);
  if (!token) return token.error().In("metrics.token_file");
  options->metrics_token = Trim(Split(WithoutByteOrderMark(*token), '\n').front());
  if (!options->metrics_token.empty()) return Ok();
  return MakeError(ErrorKind::kInvalid, "metrics.token_file: its first line is empty");
}

Result<> ServeInCluster(config::Config config, const config::DataDirectory& data,
                        std::string_view role) {
  if (config.cluster.secrets_dir.empty()) {
    return MakeError(ErrorKind::kInvalid,
                     "--role needs cluster.secrets_dir in the config; "
                     "`space cluster init DIR` fills such a directory");
  }
  if (!config.listen) config.listen = HostPort{"0.0.0.0", server::kDefaultPort};
  config.checkpoints.rolling.interval = config.cluster.checkpoint_interval;
  return role == "api" ? server::ServeApi(std::move(config))
                       : server::ServeHost(std::move(config), data, true);
}

}  // namespace

Result<int> Serve(const Arguments& arguments) {
  const config::DataDirectory data(arguments.data_directory);
  TRY_ASSIGN(config::Config config, config::LoadConfig(arguments.config, data.path()));
  if (!arguments.listen.empty()) {
    TRY_ASSIGN(config.listen, HostPort::Parse(arguments.listen));
  }
  const ClusterArguments& cluster = arguments.cluster;
  if (!cluster.advertise.empty()) config.cluster.advertise = cluster.advertise;
  TRY(PrepareOperations(&config.operations, !cluster.role.empty()));
  TRY(cluster.role.empty() ? server::ServeHost(std::move(config), data, false)
                           : ServeInCluster(std::move(config), data, cluster.role));
  return 0;
}

}  // namespace space::cli
