#include "api/e2b/requests.h"

#include "api/e2b/names.h"
#include "api/e2b/network.h"
#include "api/errors/e2b.h"
#include "api/request/request_fields.h"
#include "guest_io/files.h"
#include "http/form.h"

namespace space::api::e2b {
namespace {

constexpr size_t kMaxLabelFilters = 64;

void ReadLifetime(ObjectReader& fields, SandboxSpec& spec) {
  const bool pauses = fields.Bool("autoPause").value_or(false);
  const bool keeps_memory = fields.Bool("autoPauseMemory").value_or(true);
  spec.lifetime = {std::max(ReadTimeout(fields).value_or(kDefaultTimeout), 1ms),
                   !pauses        ? EndAction::kDelete
                   : keeps_memory ? EndAction::kSuspend
                                  : EndAction::kShutDown};
  spec.wakes_on_use = fields.Object("autoResume").Bool("enabled").value_or(false);
  if (spec.wakes_on_use && spec.lifetime.action == EndAction::kShutDown)
    fields.Reject("autoResume", "cannot be enabled when autoPauseMemory is false");
  spec.idle_timeout = kLongestTimeout;
}

Result<> ReadOrigin(ObjectReader& fields, const runtime::BuiltinTemplates& templates,
                    sandbox::Creation& creation) {
  const std::string id = fields.Text(fields.Need("templateID"), 512).value_or("base");
  const std::string reference(WithoutDefaultTag(id));
  const auto vcpu = fields.Int("cpuCount", kSmallestShape.vcpu, kLargestShape.vcpu);
  const auto memory = fields.Int("memoryMB", kSmallestShape.memory_mib, kLargestShape.memory_mib);
  SandboxSpec& spec = creation.spec;
  Result<runtime::TemplateSpecPtr> found = templates.Find(reference);
  if (found && (*found)->hidden)
    found = MakeError(ErrorKind::kNotFound, "no template ", Quote(reference));
  if (found) {
    spec.template_reference = (*found)->name;
    spec.shape = (*found)->default_shape;
    spec.shape.vcpu = vcpu.value_or(spec.shape.vcpu);
    spec.shape.memory_mib = memory.value_or(spec.shape.memory_mib);
    return Ok();
  }
  if (reference == "mcp-gateway") return Unsupported("the template mcp-gateway");
  const Result<std::string> snapshot = ParseSnapshotId(id);
  if (!snapshot || found.error().kind != ErrorKind::kNotFound) return found.error();
  creation.saved_template = *snapshot;
  if (vcpu || memory) fields.Reject(vcpu ? "cpuCount" : "memoryMB", "is fixed by the snapshot");
  return Ok();
}

// Clients encode each name and value twice, and then the whole as a query parameter.
Result<> ReadLabels(std::string_view text, std::vector<store::LabelFilter>* labels) {
  for (const std::string_view pair : Split(text, '&')) {
    if (pair.empty()) continue;
    const size_t equals = pair.find('=');
    const std::string name = http::PercentDecode(http::PercentDecode(pair.substr(0, equals)));
    const std::string value = http::PercentDecode(http::PercentDecode(pair.substr(equals + 1)));
    if (equals == std::string_view::npos || (name + value).find('\0') != std::string::npos ||
        labels->size() >= kMaxLabelFilters) {
      return MakeError(ErrorKind::kInvalid, "metadata: give up to ", kMaxLabelFilters,
                       " pairs, as in a=1&b=2");
    }
    labels->push_back({name, value});
  }
  return Ok();
}

}  // namespace

std::optional<Duration> ReadTimeout(ObjectReader& fields, std::string_view key) {
  const std::optional<int64_t> seconds = fields.Int(key, 0, kLongestTimeout / 1s);
  if (!seconds) return std::nullopt;
  return std::chrono::seconds(*seconds);
}

Result<sandbox::Creation> ParseCreate(const json::object& body,
                                      const runtime::BuiltinTemplates& templates,
                                      SandboxSpec defaults) {
  ObjectReader fields(body);
  sandbox::Creation creation{.spec = std::move(defaults)};
  SandboxSpec& spec = creation.spec;
  TRY(ReadOrigin(fields, templates, creation));
  ReadLifetime(fields, spec);
  spec.metadata = ReadMetadata(fields);
  spec.env = ReadEnvironment(fields, "envVars");
  spec.env["E2B_SANDBOX"] = "true";
  spec.env["E2B_TEMPLATE_ID"] = spec.template_reference + creation.saved_template;
  const ObjectReader network = fields.Object("network");
  const bool has_internet = fields.Bool("allow_internet_access").value_or(true);
  spec.network.policy = ReadEgress(network, has_internet);
  creation.default_policy = has_internet && !fields.Has("network");
  spec.ingress = ReadIngress(network);
  std::ignore = fields.Bool("secure");  // Every sandbox is.
  std::ignore = fields.Raw("mcp");      // The client starts that gateway, and reports its failure.
  ObjectReader iam = fields.Object("iam");
  RejectIfUsed(iam, "tokens");
  RejectIfUsed(fields, "pausedRetentionSeconds");
  for (ObjectReader& mount : fields.ObjectList("volumeMounts", guest_io::kWritableSlots)) {
    spec.volumes.push_back(
        {mount.Text(mount.Need("name"), sandbox::kMaxVolumeNameBytes).value_or(""),
         mount.Text(mount.Need("path"), sandbox::kMaxVolumePathBytes).value_or("")});
  }
  TRY(fields.Finish());
  return creation;
}

Result<Filter> ParseFilter(const http::Fields& query) {
  Filter filter;
  std::set<std::string_view> states;
  for (const auto& [name, value] : query) {
    if (value.empty()) continue;
    if (name == "metadata") {
      TRY(ReadLabels(value, &filter.labels));
    } else if (name == "state") {
      for (const std::string_view state : Split(value, ',')) states.insert(state);
    } else if (name == "order") {
      if (value != "asc" && value != "desc")
        return MakeError(ErrorKind::kInvalid, "order: must be asc or desc");
      filter.oldest_first = value == "asc";
    } else if (name == "startedAfter") {
      const Result<Timestamp> since = ParseTimestamp(value);
      if (!since) return since.error().In(name);
      filter.since = *since;
    } else if (name == "template") {
      filter.template_id = ToLower(WithoutDefaultTag(value));
    }
  }
  if (states.empty()) return filter;
  filter.running = states.erase("running") > 0;
  filter.paused = states.erase("paused") > 0;
  if (states.empty()) return filter;
  return MakeError(ErrorKind::kInvalid, "state: must be running, paused or both");
}

}  // namespace space::api::e2b
