// What a request is about, and so which worker must serve it. This goes by the head alone, and
// reads it as the dialects do. It grants nothing: the worker checks every key and token.
#pragma once

#include "api/preview/hosts.h"
#include "http/message.h"

namespace space::api::relay {

enum class Dialect : uint8_t { kNative, kE2b, kPreview };

struct Subject {
  enum class Kind : uint8_t {
    kAnything,  // Also what names nothing that could exist. Any worker has the right answer.
    kSandbox,
    kOperation,
    kSession,
    kSignedUrl,  // Only its signature can tell the sandbox.
    kVolume,
    kBuild,
    kNewSandbox,
    kNewBuild,
    kToolCall,  // Or any other MCP message. Its body makes it one of the others.
  };

  Kind kind = Kind::kAnything;
  Dialect dialect = Dialect::kNative;
  std::string id;      // As it is stored. A volume's may be its name instead.
  bool keyed = false;  // It takes an API key, and not a token of its subject's own.

  bool operator==(const Subject&) const = default;
};

struct Domains {
  preview::Hosts previews;
  std::string e2b;
};

Subject SubjectOf(const http::Head& request, const Domains& domains);

}  // namespace space::api::relay
