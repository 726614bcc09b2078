#include "config/config_keys.h"
#include "io/socket.h"
#include "policy/destination.h"

namespace space::config {
namespace {

Result<std::string> ParseBucket(const std::string& url) {
  constexpr std::string_view kScheme = "s3://";
  if (url.starts_with(kScheme) && url.size() > kScheme.size() && url[kScheme.size()] != '/')
    return url;
  return MakeError(ErrorKind::kInvalid, "must be s3://NAME or s3://NAME/PREFIX");
}

Result<std::string> ParseAdvertised(const std::string& text) {
  const Result<HostPort> with_port = HostPort::Parse(text);
  if (policy::Address::Parse(text) || (with_port && policy::Address::Parse(with_port->host)))
    return text;
  return MakeError(ErrorKind::kInvalid, Quote(text),
                   " is not an IP address such as 10.0.0.7 or 10.0.0.7:7878");
}

Result<Duration> ParseLease(const std::string& text) {
  TRY_ASSIGN(const Duration lease, ParseDuration(text));
  if (lease < 2s || lease > 10min) return MakeError(ErrorKind::kInvalid, "must be from 2s to 10m");
  return lease;
}

Result<Duration> ParseRetention(const std::string& text) {
  TRY_ASSIGN(const Duration retention, ParseDuration(text));
  if (retention < 1s) return MakeError(ErrorKind::kInvalid, "must be at least 1s");
  return retention;
}

Result<bool> ParseOnStop(const std::string& text) {
  if (text == "drain" || text == "keep") return text == "drain";
  return MakeError(ErrorKind::kInvalid, "must be drain or keep");
}

}  // namespace

Keys ClusterKeys(cluster::Settings* settings) {
  return {
      {"cluster.database_url", Path(&settings->database_url)},
      {"cluster.bucket", Text(&settings->bucket, ParseBucket)},
      {"cluster.secrets_dir", Text(&settings->secrets_dir, RequireAbsolute)},
      {"cluster.advertise", Text(&settings->advertise, ParseAdvertised)},
      {"cluster.lease", Text(&settings->lease, ParseLease)},
      {"cluster.on_stop", Text(&settings->drains_on_stop, ParseOnStop)},
      {"cluster.drain_timeout", Text(&settings->drain_timeout, ParseDuration)},
      {"cluster.restart_grace", Text(&settings->restart_grace, ParseDuration)},
      {"cluster.cache_mib", Number(&settings->cache_mib, 64, int64_t{1} << 30)},
      {"cluster.retention", Text(&settings->retention, ParseRetention)},
      {"cluster.stop_delay", Text(&settings->stop_delay, ParseDuration)},
      {"cluster.stop_grace", Text(&settings->stop_grace, ParseDuration)},
  };
}

}  // namespace space::config
