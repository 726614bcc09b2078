// What E2B's clients call our sandboxes, keys and templates.
#pragma once

#include <vector>

#include "model/records.h"

namespace space::api::e2b {

inline constexpr std::string_view kKeyHeader = "X-API-Key";
inline constexpr std::string_view kIdHeader = "E2b-Sandbox-Id";
inline constexpr std::string_view kPortHeader = "E2b-Sandbox-Port";
inline constexpr std::string_view kAccessHeader = "X-Access-Token";
inline constexpr std::string_view kTrafficHeader = "E2b-Traffic-Access-Token";

// Where clients find the server by name: at api.<domain>, and a port at <port>-<id>.<domain>.
struct Site {
  std::string domain = "localhost";
  uint16_t port = 0;

  // What clients take for their domain. It has the port, unless that is 443.
  std::string Authority() const;
};

// A sandbox's UUID without its dashes, which would not survive in a host name.
std::string IdOf(const SandboxId& id);
std::optional<SandboxId> ParseId(std::string_view text);

// Some clients take only a key that is "e2b_" and hex digits.
std::string KeyFor(std::string_view native_key);
// The native keys that this may stand for, the likeliest first.
std::vector<std::string> NativeKeysFor(std::string_view key);

// A snapshot's id is "name:tag" in lower case. The tag may be left out, and is then "default".
Result<std::string> ParseSnapshotId(std::string_view text);
// For a snapshot that was given no name.
std::string UnnamedSnapshotId(std::string_view uuid);
std::string_view WithoutDefaultTag(std::string_view reference);
// What it was created from: a snapshot's id, or a template's name.
std::string TemplateOf(const Sandbox& sandbox);

}  // namespace space::api::e2b
