// What the operator has fixed about the sandboxes that tools make: template, size, network policy
// and secrets. The terms come in a header of each request, which no tool's arguments can reach.
//
// Each such sandbox is labelled with a digest of its terms, and tools act on no other sandbox.
#pragma once

#include "api/mcp/protocol.h"
#include "model/records.h"

namespace space::api::mcp {

// A JSON object with any of these members of a native create: template, resources, env, metadata,
// idle_timeout, network_policy and secrets.
inline constexpr std::string_view kTermsHeader = "Space-Sandbox";
inline constexpr size_t kMaxTermsBytes = 24 * kKiB;
inline constexpr std::string_view kLabel = "mcp";

class Terms {
 public:
  // With no header, a sandbox gets neither network nor secrets.
  static Result<Terms> Of(const http::Fields& headers);

  // Empty if the choice is the server's.
  std::string template_name() const { return StringAt(body_, "template"); }
  const json::object& body() const { return body_; }

  // The spec of a new sandbox, with its label. It takes its shape and checkpoints from `defaults`.
  Result<SandboxSpec> ToSpec(const SandboxSpec& defaults) const;
  // Whether it was made under these terms, or forked from one that was. Size and timeouts aside.
  bool Cover(const SandboxSpec& spec) const;
  // False once someone has changed its policy through another dialect.
  bool HasPolicyOf(const SandboxSpec& spec) const;

 private:
  json::object body_;
  json::object policy_;
  std::string digest_;
};

}  // namespace space::api::mcp
