#include "api/request_fields.h"

#include <algorithm>

#include "base/units.h"
#include "sandbox/limits.h"

namespace space::api {
namespace {

// `checked` starts with a name for the field.
void Require(ObjectReader& fields, std::string_view key, const Result<>& checked) {
  if (checked) return;
  const std::string& message = checked.error().message;
  fields.Reject(key, message.substr(message.find(' ') + 1));
}

}  // namespace

bool IsVariableName(std::string_view name) {
  const auto word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && name.size() <= kMaxNameBytes && std::ranges::all_of(name, word) &&
         std::isdigit(static_cast<unsigned char>(name.front())) == 0;
}

Environment ReadEnvironment(ObjectReader& parent, std::string_view key) {
  ObjectReader fields = parent.Object(key);
  Environment env;
  for (const std::string& name : fields.Keys()) {
    if (!IsVariableName(name)) {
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

}  // namespace space::api
