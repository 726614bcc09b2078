// `space serve`: reads the settings, and takes the role that was asked for.
#include "base/files.h"
#include "base/log.h"
#include "cli/admin/commands.h"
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

class ServeCommand final : public Command {
  const std::string& listen_ =
      Option("--listen", "HOST:PORT", "Where [127.0.0.1:7878, or a free port if that is taken]");
  const std::string& config_ = Shared(DeclareConfig);
  const std::string& role_ = Option("--role", "ROLE", "In a cluster: api or worker [one machine]",
                                    {.choices = {"api", "worker"}});
  const std::string& advertise_ =
      Option("--advertise", "IP[:PORT]",
             "Where the cluster reaches this worker [cluster.advertise]", {.needs = "--role"});

  Result<int> Run(const std::string& data_directory) override {
    const config::DataDirectory data(data_directory);
    TRY_ASSIGN(config::Config config, config::LoadConfig(config_, data.path()));
    if (!listen_.empty()) {
      TRY_ASSIGN(config.listen, HostPort::Parse(listen_));
    }
    if (!advertise_.empty()) config.cluster.advertise = advertise_;
    TRY(PrepareOperations(&config.operations, !role_.empty()));
    TRY(role_.empty() ? server::ServeHost(std::move(config), data, false)
                      : ServeInCluster(std::move(config), data, role_));
    return 0;
  }
};

}  // namespace

void AddServeCommand(Syntax& parent) {
  parent.Add<ServeCommand>("serve", "Run the server in the foreground");
}

}  // namespace space::cli
