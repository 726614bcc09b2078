#include "api/request/request_fields.h"

#include <algorithm>

#include "base/units.h"
#include "sandbox/state/checkpoints.h"
#include "sandbox/state/limits.h"

namespace space::api {
namespace {

// `checked` starts with a name for the field.
void Require(ObjectReader& fields, std::string_view key, const Result<>& checked) {
  if (checked) return;
  const std::string& message = checked.error().message;
  fields.Reject(key, message.substr(message.find(' ') + 1));
}

}  // namespace

Environment ReadEnvironment(ObjectReader& parent, std::string_view key) {
  ObjectReader fields = parent.Object(key);
  Environment env;
  for (const std::string& name : fields.Keys()) {
    if (!policy::IsVariableName(name)) {
      fields.Reject(
          name, "a name is up to 128 letters, digits and underscores, and starts with no digit");
    }
    if (auto value = fields.Text(name, 8 * kKiB)) env[name] = std::move(*value);
  }
  Require(parent, key, sandbox::CheckEnvironmentSize(env));
  return env;
}

Metadata ReadMetadata(ObjectReader& parent) {
  ObjectReader fields = parent.Object("metadata");
  Metadata metadata;
  for (const std::string& name : fields.Keys()) {
    if (name.empty() || name.size() > kMaxNameBytes || name.find('\0') != std::string::npos) {
      fields.Reject(name, "a name is 1 to 128 bytes, with no NUL");
    }
    const json::value* value = fields.Raw(name);
    if (value == nullptr) continue;
    if (value->is_bool()) {
      metadata[name] = value->get_bool();
    } else if (value->is_int64()) {
      metadata[name] = value->get_int64();
    } else if (value->is_string()) {
      metadata[name] = fields.Text(name, kKiB).value_or("");
    } else {
      fields.Reject(name, "must be a string, a 64-bit integer or a boolean");
    }
  }
  Require(parent, "metadata", sandbox::CheckMetadataSize(metadata));
  return metadata;
}

// Without "env", the variable stays empty. Its default depends on the kind of secret.
policy::Placeholder ReadSecretUse(ObjectReader& fields, std::string name) {
  const std::optional<std::string> variable = fields.Text("env", kMaxNameBytes);
  if (variable && !policy::IsVariableName(*variable))
    fields.Reject("env", StrCat(Quote(*variable), " is not a variable's name"));
  return {std::move(name), variable.value_or(""), "", policy::ReadScope(fields)};
}

void ReadNetwork(ObjectReader& fields, SandboxSpec& spec) {
  if (fields.Has("network_policy"))
    spec.network.policy = policy::ReadDocument(fields.Object("network_policy"));
  std::set<std::string> variables;
  for (ObjectReader& each : fields.ObjectList("secrets", policy::kMaxSecrets)) {
    const std::string name = each.Text(each.Need("name"), kMaxNameBytes).value_or("");
    if (const Result<> valid = policy::CheckSecretName(name); !valid)
      each.Reject("name", valid.error().message);
    const std::string& chosen =
        spec.network.placeholders.emplace_back(ReadSecretUse(each, name)).env;
    const std::string& variable = chosen.empty() ? name : chosen;
    if (spec.env.contains(variable) || !variables.insert(variable).second)
      each.Reject("env", StrCat(variable, " is set twice"));
  }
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

bool IsCheckpointName(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-';
  };
  // A name is a part of a path.
  return std::ranges::all_of(name, allowed) &&
         name.find_first_not_of('.') != std::string_view::npos;
}

std::string ReadNewCheckpointName(ObjectReader& fields) {
  const std::optional<std::string> name = fields.Text("name", kMaxNameBytes);
  if (name &&
      (!IsCheckpointName(*name) || name->starts_with(sandbox::Checkpoints::kRollingPrefix) ||
       name->starts_with(id_prefix::kSnapshot))) {
    fields.Reject("name",
                  "is up to 128 letters, digits, '.', '_' and '-', not all of them dots, and "
                  "starts with neither 'auto-' nor 'snap_'");
  }
  return name.value_or("");
}

}  // namespace space::api
