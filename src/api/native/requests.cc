#include "api/native/requests.h"

namespace space::api::native {
namespace {

void ReadIdlePolicy(ObjectReader& fields, SandboxSpec& spec) {
  const std::optional<Duration> timeout = fields.Span("idle_timeout");
  spec.idle_timeout = timeout.value_or(spec.idle_timeout);
  spec.chose_idle_timeout = timeout.has_value();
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

guest_io::Command ReadSpawn(ObjectReader& fields) {
  guest_io::Command spawn{.cwd = fields.Text("cwd", kMaxPathBytes).value_or(""),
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

void ReadOrigin(ObjectReader& fields, sandbox::Creation& creation) {
  creation.boot_from_disk = fields.Bool("boot_from_disk").value_or(false);
  const std::optional<std::string> snapshot = fields.Text("snapshot", kMaxNameBytes);
  if (!snapshot) {
    creation.spec.template_reference = fields.Text(fields.Need("template"), 512).value_or("");
    return;
  }
  for (const char* key : {"template", "resources"}) {
    if (fields.Raw(key) != nullptr) fields.Reject(key, "is fixed by the snapshot; leave it out");
  }
  creation.checkpoint = SnapshotId::Parse(*snapshot);
  if (!creation.checkpoint)
    fields.Reject("snapshot",
                  StrCat(Quote(*snapshot), " is not a checkpoint's id, which starts with snap_"));
}

// The policy that `change` sets. Nothing if its mode is the `other` one that it may have.
std::optional<policy::Document> ReadPolicyChange(ObjectReader change, std::string_view other) {
  const std::string mode = change.Text(change.Need("mode"), kMaxNameBytes).value_or("");
  if (mode == "set") return policy::ReadDocument(change.Object(change.Need("policy")));
  if (mode != other) change.Reject("mode", StrCat("must be 'set' or '", other, '\''));
  return std::nullopt;
}

sandbox::Creation ReadCreate(ObjectReader& fields, SandboxSpec defaults) {
  sandbox::Creation creation{.spec = std::move(defaults)};
  ReadOrigin(fields, creation);
  SandboxSpec& spec = creation.spec;
  spec.name = fields.Text("name", kMaxSandboxNameBytes).value_or("");
  spec.shape = ReadShape(fields.Object("resources"), spec.shape);
  spec.env = ReadEnvironment(fields);
  spec.metadata = ReadMetadata(fields);
  if (fields.Raw("checkpoints") != nullptr)
    spec.rolling = ReadRolling(fields.Object("checkpoints"), spec.rolling);
  creation.runtime = fields.Text("runtime", kMaxNameBytes);
  ReadIdlePolicy(fields, spec);
  ReadNetwork(fields, spec);
  for (ObjectReader& mount : fields.ObjectList("volumes", guest_io::kVolumeSlots)) {
    spec.volumes.push_back(
        {mount.Text(mount.Need("volume"), sandbox::kMaxVolumeNameBytes).value_or(""),
         mount.Text(mount.Need("path"), sandbox::kMaxVolumePathBytes).value_or(""),
         mount.Bool("read_only").value_or(false)});
  }
  creation.default_policy = !fields.Has("network_policy");
  return creation;
}

guest_io::Command ReadCommand(ObjectReader fields, bool stdin_by_default) {
  fields.Need("command");
  guest_io::Command spawn = ReadSpawn(fields);
  spawn.open_stdin = fields.Bool("stdin").value_or(stdin_by_default);
  if (fields.Has("pty")) spawn.terminal = ReadTerminalSize(fields.Object("pty"));
  return spawn;
}

}  // namespace

Rolling ReadRolling(ObjectReader fields, Rolling defaults) {
  return {fields.Span("interval").value_or(defaults.interval > 0ms ? defaults.interval : 1min),
          fields.Span("retention").value_or(defaults.retention)};
}

Result<sandbox::Creation> ParseCreate(const json::object& body, SandboxSpec defaults) {
  ObjectReader fields(body);
  sandbox::Creation creation = ReadCreate(fields, std::move(defaults));
  TRY(fields.Finish());
  return creation;
}

Result<Run> ParseRun(const json::object& body, SandboxSpec defaults) {
  ObjectReader fields(body);
  Run run{ReadCreate(fields, std::move(defaults)),
          ReadCommand(fields.Object(fields.Need("process")), /*stdin_by_default=*/false)};
  TRY(fields.Finish());
  return run;
}

Result<OperationArguments> ParseOperation(OperationKind kind, const json::object& body) {
  using enum OperationKind;
  ObjectReader fields(body);
  OperationArguments arguments;
  if (kind == kWake || kind == kRollback)
    arguments.boot_from_disk = fields.Bool("boot_from_disk").value_or(false);
  if (kind == kRestart) arguments.discard_damaged = fields.Bool("discard_damaged").value_or(false);
  if (kind == kCheckpoint) arguments.checkpoint = ReadNewCheckpointName(fields);
  if (kind == kRollback) {
    arguments.checkpoint = fields.Text(fields.Need("snapshot_name"), kMaxNameBytes).value_or("");
    arguments.stay_suspended = !fields.Bool("auto_restart").value_or(true);
    if (arguments.stay_suspended && arguments.boot_from_disk)
      fields.Reject("boot_from_disk", "needs auto_restart");
  }
  if (kind == kFork) {
    arguments.count = fields.Int("count", 1, sandbox::Sandboxes::kMaxForks).value_or(1);
    arguments.metadata = ReadMetadata(fields);
  }
  TRY(fields.Finish());
  return arguments;
}

Result<OperationArguments> ParseSaveTemplate(const json::object& body) {
  ObjectReader fields(body);
  const std::string name = fields.Text(fields.Need("name"), 512).value_or("");
  OperationArguments arguments{.boot_from_disk = fields.Bool("boot_from_disk").value_or(false),
                               .as_template = true};
  TRY(fields.Finish());
  TRY_ASSIGN(arguments.checkpoint, ParseTemplateName(name));
  return arguments;
}

Result<sandbox::TemplateSettings> ParseTemplateSettings(const json::object& body) {
  ObjectReader fields(body);
  sandbox::TemplateSettings settings{
      fields.Text("description", kKiB),
      fields.Int("pool_size", 0, sandbox::TemplateTags::kMaxPoolSize)};
  ObjectReader change = fields.Object("network_policy");
  if (fields.Has("network_policy")) settings.policy.emplace(ReadPolicyChange(change, "none"));
  TRY(fields.Finish());
  return settings;
}

Result<policy::Document> ParseUpdate(const json::object& body,
                                     const policy::Document& template_default) {
  ObjectReader fields(body);
  for (const char* key : {"metadata", "resources", "auto_lifecycle"}) {
    if (fields.Raw(key) != nullptr)
      fields.Reject(key, "cannot be changed", ErrorKind::kUnsupported);
  }
  ObjectReader change = fields.Object(fields.Need("network_policy"));
  const auto document = ReadPolicyChange(change, "inherit_template_default");
  TRY(fields.Finish());
  return document.value_or(template_default);
}

Result<guest_io::Command> ParseCommand(const json::object& body, bool stdin_by_default) {
  const ObjectReader fields(body);
  guest_io::Command spawn = ReadCommand(fields, stdin_by_default);
  TRY(fields.Finish());
  return spawn;
}

Result<guest_io::Command> ParseTerminal(const json::object& body) {
  ObjectReader fields(body);
  guest_io::Command spawn = ReadSpawn(fields);
  if (spawn.argv.empty()) spawn.argv = {"/bin/sh"};
  spawn.terminal = ReadTerminalSize(fields.Object("size"));
  TRY(fields.Finish());
  return spawn;
}

guest_io::TerminalSize ReadTerminalSize(ObjectReader fields) {
  guest_io::TerminalSize size;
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
