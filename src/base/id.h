// Ids are a prefix and a UUIDv7, so they sort by age. An Id that exists is safe in a path.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace space {

inline constexpr std::string_view kUuidLayout = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

std::string NewUuid();

constexpr bool IsUuid(std::string_view text) {
  if (text.size() != kUuidLayout.size()) return false;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view allowed = kUuidLayout[i] == '-' ? "-" : "0123456789abcdef";
    if (allowed.find(text[i]) == std::string_view::npos) return false;
  }
  return true;
}

template <const std::string_view& kPrefix>
class Id {
 public:
  Id() = default;

  static Id New() { return Id(std::string(kPrefix) + NewUuid()); }
  static std::optional<Id> FromUuid(std::string_view uuid) {
    if (!IsUuid(uuid)) return std::nullopt;
    return Id(std::string(kPrefix).append(uuid));
  }
  static std::optional<Id> Parse(std::string_view text) {
    if (!text.starts_with(kPrefix)) return std::nullopt;
    return FromUuid(text.substr(kPrefix.size()));
  }

  const std::string& str() const { return text_; }
  std::string_view uuid() const { return std::string_view(text_).substr(kPrefix.size()); }
  bool empty() const { return text_.empty(); }
  auto operator<=>(const Id&) const = default;

 private:
  explicit Id(std::string text) : text_(std::move(text)) {}

  std::string text_;
};

namespace id_prefix {
inline constexpr std::string_view kOrg = "org_";
inline constexpr std::string_view kSandbox = "sbx_";
inline constexpr std::string_view kOperation = "op_";
inline constexpr std::string_view kVm = "vm_";
inline constexpr std::string_view kRequest = "req_";
}  // namespace id_prefix

using OrgId = Id<id_prefix::kOrg>;
using SandboxId = Id<id_prefix::kSandbox>;
using OperationId = Id<id_prefix::kOperation>;
using VmId = Id<id_prefix::kVm>;
// Names one attempt to change something. Retries under one idempotency key share it, and what the
// attempt makes is named after it, so a retry finds what an earlier try made.
using RequestId = Id<id_prefix::kRequest>;

}  // namespace space
