#include "config/config.h"

#include <unistd.h>

#include "api/preview/hosts.h"
#include "base/files.h"
#include "base/host_size.h"
#include "base/lookalikes.h"
#include "config/config_keys.h"
#include "config/data_directory.h"
#include "policy/destination.h"

namespace space::config {
namespace {

template <typename Enum>
Setter AutoOr(std::optional<Enum>* out, EnumNames<Enum, 2> names) {
  return Text(out, [names](std::string_view name) -> Result<std::optional<Enum>> {
    if (const auto value = names.Parse(name); value || name == "auto") return value;
    return MakeError(ErrorKind::kInvalid, Quote(name), R"( is not "auto", ")", names.names[0],
                     R"(" or ")", names.names[1], '"');
  });
}

Result<HostPort> ParseListen(std::string_view text) {
  TRY_ASSIGN(HostPort address, HostPort::Parse(text));
  address.host = policy::CanonicalHost(address.host);
  return address;
}

Result<bool> IsJson(std::string_view format) {
  if (format == "text" || format == "json") return format == "json";
  return MakeError(ErrorKind::kInvalid, Quote(format), R"( is not "text" or "json")");
}

Result<Duration> ParseInterval(std::string_view text) {
  if (text == "off") return Duration::zero();
  return ParseDuration(text);
}

Keys FixedKeys(Config& config) {
  api::OperationsOptions& operations = config.operations;
  Shape& shape = config.worker.default_shape;
  Shape& builder = config.builds.shape;
  return {
      {"listen", Text(&config.listen, ParseListen)},
      {"vm.runtime", AutoOr(&config.runtime, vmm::kVmmKinds)},
      {"vm.accelerator", AutoOr(&config.accelerator, vmm::kAccelerators)},
      {"vm.boot_test_timeout", Text(&config.boot_test_timeout, ParseDuration)},
      {"vm.qemu", Path(&config.qemu)},
      {"vm.firecracker", Path(&config.firecracker)},
      {"vm.firecracker_seccomp_filter", Path(&config.firecracker_seccomp_filter)},
      {"vm.allow_unsafe_balloon", Flag(&config.allow_unsafe_balloon)},
      {"vm.substitute_runtime", Flag(&config.substitute_runtime)},
      {"vm.uid_base", Number(&config.uid_base, 65536, 0x7f00'0000)},
      {"vm.vcpu", Number(&shape.vcpu, kSmallestShape.vcpu, kLargestShape.vcpu)},
      {"vm.memory_mib",
       Number(&shape.memory_mib, kSmallestShape.memory_mib, kLargestShape.memory_mib)},
      {"vm.disk_mib", Number(&shape.disk_mib, kSmallestShape.disk_mib, kLargestShape.disk_mib)},
      {"pool.size", Number(&config.worker.pool_size, 0, 256)},
      {"pool.memory_mib", Number(&config.worker.pool_memory_mib, 0, INT32_MAX)},
      {"templates.memory_mib", Number(&config.worker.template_memory_mib, 0, INT32_MAX)},
      {"templates.disk_mib", Number(&config.worker.template_disk_mib, 1, INT32_MAX)},
      {"checkpoints.interval", Text(&config.checkpoints.rolling.interval, ParseInterval)},
      {"checkpoints.retention", Text(&config.checkpoints.rolling.retention, ParseDuration)},
      {"checkpoints.shortest_interval", Text(&config.checkpoints.shortest_interval, ParseDuration)},
      {"builds.vcpu", Number(&builder.vcpu, kSmallestShape.vcpu, kLargestShape.vcpu)},
      {"builds.memory_mib",
       Number(&builder.memory_mib, kSmallestShape.memory_mib, kLargestShape.memory_mib)},
      {"builds.disk_mib",
       Number(&builder.disk_mib, kSmallestShape.disk_mib, kLargestShape.disk_mib)},
      {"builds.max_image_mib", Number(&config.builds.max_image_mib, 1, kLargestShape.disk_mib)},
      {"builds.max_upload_mib", Number(&config.builds.max_upload_mib, 1, kLargestShape.disk_mib)},
      {"builds.timeout", Text(&config.builds.timeout, ParseDuration)},
      {"builds.concurrency", Number(&config.builds.concurrency, 1, 64)},
      {"preview.domain", Text(&config.preview_domain, api::preview::ParseDomain)},
      {"e2b.domain", Text(&config.e2b.domain, api::preview::ParseDomain)},
      {"e2b.port", Number(&config.e2b.port, 1, UINT16_MAX)},
      {"tls.certificate", Text(&config.tls.certificate, RequireAbsolute)},
      {"tls.key", Text(&config.tls.key, RequireAbsolute)},
      {"tls.required",
       [&config](const toml::node& node) { return Flag(&config.tls.required.emplace())(node); }},
      {"limits.sandboxes", Number(&config.capacity.sandboxes, 1, 4000)},
      {"limits.memory_mib",
       Number(&config.capacity.memory_mib, kSmallestShape.memory_mib, INT32_MAX)},
      {"limits.queue_length", Number(&config.queueing.length, 0, 10'000)},
      {"limits.queue_wait", Text(&config.queueing.wait, ParseDuration)},
      {"limits.disk_mib_per_s", Number(&config.io.disk_mib_per_s, 1, 1'000'000)},
      {"limits.disk_iops", Number(&config.io.disk_iops, 10, 10'000'000)},
      {"limits.network_mib_per_s", Number(&config.io.network_mib_per_s, 1, 1'000'000)},
      {"limits.connections", Number(&config.http.connections, 1, 100'000)},
      {"limits.client_timeout", Text(&config.http.client_timeout, ParseDuration)},
      {"limits.stop_grace", Text(&operations.stop_grace, ParseDuration)},
      {"log.format", Text(&operations.json_logs, IsJson)},
      {"log.requests",
       [&operations](const toml::node& node) {
         return Flag(&operations.log_requests.emplace())(node);
       }},
      {"metrics.token_file", Text(&operations.metrics_token_file, RequireAbsolute)},
      {"audit.retention", Text(&operations.audit_retention, ParseDuration)},
      {"limits.idle_timeout", Text(&config.idle_timeout, ParseDuration)},
      {"limits.guest_timeout", Text(&config.worker.guest_timeout, ParseDuration)},
  };
}

// A rolling checkpoint is named by the second it was taken in, so two cannot share a second.
Result<> CheckCheckpoints(const sandbox::CheckpointOptions& options) {
  if (options.shortest_interval < 1s)
    return MakeError(ErrorKind::kInvalid, "checkpoints.shortest_interval must be at least 1s");
  if (options.rolling.interval > 0ms && options.rolling.interval < options.shortest_interval)
    return MakeError(ErrorKind::kInvalid,
                     "checkpoints.interval is below checkpoints.shortest_interval");
  return Ok();
}

Result<> Apply(const toml::table& table, const std::string& prefix, const Keys& keys) {
  for (const auto& [key, node] : table) {
    const std::string name = StrCat(prefix, key.str());
    const std::string place = StrCat("line ", key.source().begin.line, ": ", Printable(name));
    const auto inner = keys.lower_bound(name + '.');
    if (const auto known = keys.find(name); known != keys.end()) {
      if (auto set = known->second(node); !set) return set.error().In(place);
    } else if (inner != keys.end() && inner->first.starts_with(name + '.') && node.is_table()) {
      TRY(Apply(*node.as_table(), name + '.', keys));
    } else {
      std::vector<std::string> names;
      names.reserve(keys.size());
      for (const auto& entry : keys) names.push_back(entry.first);
      return MakeError(ErrorKind::kInvalid, place,
                       " is not a setting. The settings are: ", Join(names, ", "));
    }
  }
  return Ok();
}

}  // namespace

Result<Config> ParseConfig(std::string_view text, std::string_view source) {
  if (IsUtf16(text))
    return MakeError(ErrorKind::kInvalid, source, ": it is in UTF-16; save it as UTF-8");
  // Guests are given no more memory than the host has, unless the operator says so.
  Config config{.capacity = {.sandboxes = 1000, .memory_mib = HostMemoryBytes() / kMiB}};
  try {
    const toml::table document = toml::parse(text);
    Keys keys = FixedKeys(config);
    keys.merge(EgressKeys(document, &config.egress));
    keys.merge(KeySourceKeys(document, &config.keys));
    keys.merge(ClusterKeys(&config.cluster));
    Result<> applied = Apply(document, "", keys);
    if (!document["pool"]["memory_mib"])
      config.worker.pool_memory_mib = config.capacity.memory_mib / 4;
    if (!document["templates"]["memory_mib"])
      config.worker.template_memory_mib = config.capacity.memory_mib / 8;
    config.cluster.checkpoint_interval =
        document["checkpoints"]["interval"]
            ? config.checkpoints.rolling.interval
            : std::max(config.cluster.checkpoint_interval, config.checkpoints.shortest_interval);
    // A longer wait would outlast the requests that wait for a wake.
    if (applied && config.queueing.wait > 1min)
      applied = MakeError(ErrorKind::kInvalid, "limits.queue_wait must be at most 1m");
    if (applied) applied = CheckEgress(config.egress);
    if (applied) applied = CheckKeySources(config.keys);
    if (applied) applied = CheckCheckpoints(config.checkpoints);
    if (applied && config.tls.certificate.empty() != config.tls.key.empty())
      applied = MakeError(ErrorKind::kInvalid, "tls.certificate and tls.key go together");
    if (!applied) return applied.error().In(source);
  } catch (const toml::parse_error& error) {
    const size_t line = error.source().begin.line;
    const std::vector<std::string_view> lines = Split(WithoutByteOrderMark(text), '\n');
    const auto odd = FindLookalike(line - 1 < lines.size() ? lines[line - 1] : "");
    return MakeError(
        ErrorKind::kInvalid, source, ": line ", line, ": ", Printable(error.description()),
        odd ? StrCat(". The line has ", *odd, "; type it again in a plain editor") : "");
  }
  if (config.runtime == vmm::VmmKind::kFirecracker &&
      config.accelerator == vmm::Accelerator::kEmulated) {
    return MakeError(ErrorKind::kInvalid, source,
                     ": Firecracker cannot emulate; remove vm.accelerator or vm.runtime");
  }
  return config;
}

Result<Config> LoadConfig(const std::string& path, const std::string& data_directory) {
  const std::string source = path.empty() ? JoinPath(data_directory, "config.toml") : path;
  if (path.empty() && !Exists(source)) return ParseConfig("", source);
  if (path.empty()) TRY(DataDirectory(data_directory).CheckOwner());
  TRY_ASSIGN(const Fd file, Open(source, O_RDONLY));
  const Result<std::string> text = ReadAll(file.get(), kMiB);
  if (!text) return text.error().In(source);
  return ParseConfig(*text, source);
}

}  // namespace space::config
