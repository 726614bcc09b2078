#include "api/native/requests.h"

#include <algorithm>

namespace space::api::native {
namespace {

constexpr size_t kMaxNameBytes = 128;

bool IsVariableName(std::string_view name) {
  const auto word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && name.size() <= kMaxNameBytes && std::ranges::all_of(name, word) &&
         std::isdigit(static_cast<unsigned char>(name.front())) == 0;
}

Environment ReadEnvironment(ObjectReader& parent) {
  constexpr size_t kMaxEntries = 256;
  constexpr size_t kMaxTotalBytes = 64 * kKiB;
  ObjectReader fields = parent.Object("env");
  Environment env;
  size_t total = 0;
  for (const std::string& name : fields.Keys()) {
    if (!IsVariableName(name)) {
      fields.Reject(
          name, "a name is up to 128 letters, digits and underscores, and starts with no digit");
    }
    if (auto value = fields.Text(name, 8 * kKiB)) {
      total += name.size() + value->size();
      env[name] = std::move(*value);
    }
  }
  if (env.size() > kMaxEntries || total > kMaxTotalBytes) {
    parent.Reject("env",
                  StrCat("is limited to ", kMaxEntries, " entries and ", kMaxTotalBytes, " bytes"));
  }
  return env;
}

Metadata ReadMetadata(ObjectReader& parent) {
  constexpr size_t kMaxEntries = 64;
  constexpr size_t kMaxTotalBytes = 16 * kKiB;
  ObjectReader fields = parent.Object("metadata");
  Metadata metadata;
  size_t total = 0;
  for (const std::string& name : fields.Keys()) {
    if (name.empty() || name.size() > kMaxNameBytes || name.find('\0') != std::string::npos) {
      fields.Reject(name, "a name is 1 to 128 bytes, with no NUL");
    }
    const json::value* value = fields.Raw(name);
    if (value == nullptr) continue;
    total += name.size();
    if (value->is_bool()) {
      metadata[name] = value->get_bool();
    } else if (value->is_int64()) {
      metadata[name] = value->get_int64();
    } else if (value->is_string()) {
      metadata[name] = fields.Text(name, kKiB).value_or("");
      total += value->get_string().size();
    } else {
      fields.Reject(name, "must be a string, a 64-bit integer or a boolean");
    }
  }
  if (metadata.size() > kMaxEntries || total > kMaxTotalBytes) {
    parent.Reject("metadata",
                  StrCat("is limited to ", kMaxEntries, " entries and ", kMaxTotalBytes, " bytes"));
  }
  return metadata;
}

Shape ReadShape(ObjectReader fields, Shape shape) {
  shape.vcpu = fields.Int("vcpu", kSmallestShape.vcpu, kLargestShape.vcpu).value_or(shape.vcpu);
  shape.memory_mib = fields.Int("memory_mib", kSmallestShape.memory_mib, kLargestShape.memory_mib)
                         .value_or(shape.memory_mib);
  // A smaller disk is rounded up to the smallest file system.
  shape.disk_mib =
      std::max<int64_t>(kSmallestShape.disk_mib,
                        fields.Int("disk_mib", 1, kLargestShape.disk_mib).value_or(shape.disk_mib));
  return shape;
}

void ReadIdlePolicy(ObjectReader& fields, SandboxSpec& spec) {
  spec.idle_timeout = fields.Span("idle_timeout").value_or(spec.idle_timeout);
  if (const auto name = fields.Text("idle_action", kMaxNameBytes)) {
    const std::optional<IdleAction> action = kIdleActions.Parse(*name);
    if (!action) fields.Reject("idle_action", "must be 'suspend' or 'delete'");
    if (!fields.Has("idle_timeout")) fields.Reject("idle_action", "needs an idle_timeout");
    spec.idle_action = action.value_or(spec.idle_action);
  }
  if (fields.Raw("auto_lifecycle") != nullptr) {
    fields.Reject("auto_lifecycle", "is not supported; use idle_timeout and idle_action",
                  ErrorKind::kUnsupported);
  }
}

void ReadNetwork(ObjectReader& fields, SandboxSpec& spec) {
  if (fields.Has("network_policy"))
    spec.network.policy = policy::ReadDocument(fields.Object("network_policy"));
  std::set<std::string> variables;
  for (ObjectReader& each : fields.ObjectList("secrets", policy::kMaxSecrets)) {
    const std::string name = each.Text(each.Need("name"), kMaxNameBytes).value_or("");
    const std::string variable = each.Text("env", kMaxNameBytes).value_or(name);
    if (const Result<> valid = policy::CheckSecretName(name); !valid)
      each.Reject("name", valid.error().message);
    if (!IsVariableName(variable))
      each.Reject("env", StrCat(Quote(variable), " is not a variable's name; give one"));
    if (spec.env.contains(variable) || !variables.insert(variable).second)
      each.Reject("env", StrCat(variable, " is set twice"));
    spec.network.placeholders.push_back({name, variable, "", policy::ReadScope(each)});
  }
}

wire::Spawn ReadSpawn(ObjectReader& fields) {
  wire::Spawn spawn{.cwd = fields.Text("cwd", kMaxPathBytes).value_or(""),
                    .user = ReadUser(fields),
                    .tag = fields.Text("tag", 256).value_or("")};
  if (auto argv = fields.TextList("command", 4096, 256 * kKiB)) {
    if (argv->empty() || argv->front().empty())
      fields.Reject("command", "must start with a program's name");
    spawn.argv = std::move(*argv);
  }
  for (const auto& [name, value] : ReadEnvironment(fields))
    spawn.env.push_back(StrCat(name, '=', value));
  spawn.timeout_ms = fields.Span("timeout").value_or(0ms).count();
  return spawn;
}

}  // namespace

Result<CreateRequest> ParseCreate(const json::object& body, Shape default_shape) {
  ObjectReader fields(body);
  CreateRequest request{
      .spec = {.name = fields.Text("name", 256).value_or(""),
               .template_reference = fields.Text(fields.Need("template"), 512).value_or(""),
               .shape = ReadShape(fields.Object("resources"), default_shape),
               .env = ReadEnvironment(fields),
               .metadata = ReadMetadata(fields)},
      .runtime = fields.Text("runtime", kMaxNameBytes)};
  ReadIdlePolicy(fields, request.spec);
  ReadNetwork(fields, request.spec);
  TRY(fields.Finish());
  return request;
}

Result<policy::Document> ParseUpdate(const json::object& body) {
  ObjectReader fields(body);
  for (const char* key : {"metadata", "resources", "auto_lifecycle"}) {
    if (fields.Raw(key) != nullptr)
      fields.Reject(key, "cannot be changed", ErrorKind::kUnsupported);
  }
  ObjectReader change = fields.Object(fields.Need("network_policy"));
  policy::Document document;
  const std::string mode = change.Text(change.Need("mode"), kMaxNameBytes).value_or("");
  if (mode == "set") {
    document = policy::ReadDocument(change.Object(change.Need("policy")));
  } else if (mode != "inherit_template_default") {
    change.Reject("mode", "must be 'set' or 'inherit_template_default'");
  }
  TRY(fields.Finish());
  return document;
}

Result<wire::Spawn> ParseCommand(const json::object& body, bool stdin_by_default) {
  ObjectReader fields(body);
  fields.Need("command");
  wire::Spawn spawn = ReadSpawn(fields);
  spawn.open_stdin = fields.Bool("stdin").value_or(stdin_by_default);
  if (fields.Has("pty")) spawn.terminal = ReadTerminalSize(fields.Object("pty"));
  TRY(fields.Finish());
  return spawn;
}

Result<wire::Spawn> ParseTerminal(const json::object& body) {
  ObjectReader fields(body);
  wire::Spawn spawn = ReadSpawn(fields);
  if (spawn.argv.empty()) spawn.argv = {"/bin/sh"};
  spawn.terminal = ReadTerminalSize(fields.Object("size"));
  TRY(fields.Finish());
  return spawn;
}

wire::TerminalSize ReadTerminalSize(ObjectReader fields) {
  wire::TerminalSize size;
  size.cols = fields.Int("cols", 1, UINT16_MAX).value_or(size.cols);
  size.rows = fields.Int("rows", 1, UINT16_MAX).value_or(size.rows);
  return size;
}

std::string ReadPath(ObjectReader& fields, std::string_view key) {
  std::string path = fields.Text(fields.Need(key), kMaxPathBytes).value_or("");
  if (path.empty()) fields.Reject(key, "must not be empty");
  return path;
}

std::string ReadUser(ObjectReader& fields) {
  return fields.Text("user", kMaxUserBytes).value_or("");
}

}  // namespace space::api::native
