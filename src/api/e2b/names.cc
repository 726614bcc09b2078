#include "api/e2b/names.h"

#include <algorithm>

#include "base/crypto.h"

namespace space::api::e2b {
namespace {

constexpr std::string_view kKeyPrefix = "e2b_";
constexpr std::string_view kNativeKeyPrefix = "spk_";
constexpr std::string_view kDefaultTag = ":default";

bool IsHex(std::string_view text) { return IsMadeOf(text, "0123456789abcdef"); }

std::string WithoutDashes(std::string_view uuid) {
  std::string digits(uuid);
  std::erase(digits, '-');
  return digits;
}

}  // namespace

std::string Site::Authority() const { return port == 443 ? domain : StrCat(domain, ':', port); }

std::string IdOf(const SandboxId& id) { return WithoutDashes(id.uuid()); }

std::optional<SandboxId> ParseId(std::string_view text) {
  if (text.size() != 32) return std::nullopt;
  std::string uuid(kUuidLayout);
  for (size_t next = 0; char& c : uuid) {
    if (c != '-') c = text[next++];
  }
  return SandboxId::FromUuid(uuid);
}

std::string KeyFor(std::string_view native_key) {
  const bool usual =
      native_key.starts_with(kNativeKeyPrefix) && IsHex(native_key.substr(kNativeKeyPrefix.size()));
  return StrCat(kKeyPrefix, usual ? std::string(native_key.substr(kNativeKeyPrefix.size()))
                                  : ToHex(native_key));
}

std::vector<std::string> NativeKeysFor(std::string_view key) {
  const std::string_view digits = key.substr(std::min(key.size(), kKeyPrefix.size()));
  if (!key.starts_with(kKeyPrefix) || !IsHex(digits)) return {std::string(key)};
  std::vector<std::string> keys = {StrCat(kNativeKeyPrefix, digits), std::string(key)};
  if (digits.size() % 2 != 0) return keys;
  std::string& bytes = keys.emplace_back();
  for (size_t at = 0; at < digits.size(); at += 2)
    bytes += static_cast<char>(ParseInt<uint8_t>(digits.substr(at, 2), 16).value_or(0));
  return keys;
}

Result<std::string> ParseSnapshotId(std::string_view text) {
  std::string id = ToLower(text);
  if (id.find(':') == std::string::npos) id += kDefaultTag;
  const std::vector<std::string_view> parts = Split(id, ':');
  const auto valid = [](std::string_view part) {
    return part.size() <= 128 && IsMadeOf(part, "abcdefghijklmnopqrstuvwxyz0123456789-_.") &&
           !part.starts_with('.');
  };
  if (parts.size() == 2 && std::ranges::all_of(parts, valid)) return id;
  return MakeError(ErrorKind::kInvalid, Quote(text),
                   " is not NAME or NAME:TAG, each up to 128 letters, digits, '-', '_' and, after "
                   "the first, '.'");
}

std::string UnnamedSnapshotId(std::string_view uuid) {
  return StrCat(WithoutDashes(uuid), kDefaultTag);
}

std::string_view WithoutDefaultTag(std::string_view reference) {
  if (reference.ends_with(kDefaultTag)) reference.remove_suffix(kDefaultTag.size());
  return reference;
}

std::string TemplateOf(const Sandbox& sandbox) {
  if (!sandbox.saved_template.empty()) return sandbox.saved_template;
  const std::string& reference = sandbox.spec.template_reference;
  return reference.substr(0, reference.find_first_of(":@"));
}

}  // namespace space::api::e2b
