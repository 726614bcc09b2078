#include "sandbox/limits.h"

#include "base/units.h"

namespace space::sandbox {
namespace {

Result<> CheckSize(std::string field, size_t entries, size_t most_entries, size_t bytes,
                   size_t most_bytes) {
  if (entries <= most_entries && bytes <= most_bytes) return Ok();
  return MakeError(ErrorKind::kSchema, field, ": is limited to ", most_entries, " entries and ",
                   most_bytes, " bytes")
      .With("field", field);
}

}  // namespace

Result<> CheckEnvironmentSize(const Environment& env) {
  size_t bytes = 0;
  for (const auto& [name, value] : env) bytes += name.size() + value.size();
  return CheckSize("env", env.size(), 256, bytes, 64 * kKiB);
}

Result<> CheckMetadataSize(const Metadata& metadata) {
  size_t bytes = 0;
  for (const auto& [name, value] : metadata) {
    const auto* text = std::get_if<std::string>(&value);
    bytes += name.size() + (text != nullptr ? text->size() : 0);
  }
  return CheckSize("metadata", metadata.size(), 64, bytes, 16 * kKiB);
}

}  // namespace space::sandbox
