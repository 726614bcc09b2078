#include "sandbox/state/limits.h"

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

Result<> CheckTexts(const std::string& field, const std::vector<std::string>& texts,
                    size_t most_bytes) {
  const std::string all = Join(texts, " ");
  if (all.size() <= most_bytes && all.find('\0') == std::string::npos && ValidUtf8(all) == all)
    return Ok();
  return MakeError(ErrorKind::kSchema, field, ": must be up to ", most_bytes,
                   " bytes of UTF-8, with no NUL")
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

Result<> CheckImageConfig(const ImageConfig& config, const std::optional<Startup>& startup) {
  constexpr size_t kLongestCommand = 64 * kKiB;
  TRY(CheckEnvironmentSize(config.env));
  for (const auto& [name, value] : config.env) {
    if (name.empty() || name.find('=') != std::string::npos)
      return MakeError(ErrorKind::kSchema, "ENV: ", Quote(name), " is not a variable's name");
    TRY(CheckTexts("ENV", {name, value}, 65 * kKiB));
  }
  TRY(CheckTexts("WORKDIR", {config.workdir}, 4 * kKiB));
  TRY(CheckTexts("USER", {config.user}, 256));
  TRY(CheckTexts("ENTRYPOINT", config.entrypoint, kLongestCommand));
  TRY(CheckTexts("CMD", config.command, kLongestCommand));
  if (!startup) return Ok();
  TRY(CheckTexts("start_command", startup->command, kLongestCommand));
  TRY(CheckTexts("ready_check", startup->ready_check, kLongestCommand));
  return CheckTexts("user", {startup->user}, 256);
}

}  // namespace space::sandbox
