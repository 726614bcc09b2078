// What the operator has fixed about the sandboxes that tools make: template, size, network policy
// and secrets. The terms come in a header of each request, which no tool's arguments can reach.
//
// Each such sandbox is labelled with a digest of its terms, and tools act on no other sandbox.
#pragma once

#include "api/mcp/protocol.h"
#include "base/shape.h"

namespace space {
struct Rolling;
struct SandboxSpec;
namespace sandbox {
struct Creation;
}
}  // namespace space

namespace space::api::mcp {

// It holds the body of a native create, in which everything is optional.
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

  // A template's default policy plays no part in it.
  Result<sandbox::Creation> ToCreation(std::string_view template_name, Shape default_shape,
                                       const Rolling& default_rolling) const;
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
