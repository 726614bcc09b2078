// The requests of E2B's control plane, as typed values.
#pragma once

#include "base/object_reader.h"
#include "http/message.h"
#include "sandbox/sandboxes.h"

namespace space::api::e2b {

inline constexpr Duration kDefaultTimeout = 300s;
inline constexpr Duration kLongestTimeout = 10 * 365 * 24h;

// In whole seconds.
std::optional<Duration> ReadTimeout(ObjectReader& fields, std::string_view key = "timeout");

// A template that `templates` lacks is taken for a snapshot.
Result<sandbox::Creation> ParseCreate(const json::object& body,
                                      const runtime::BuiltinTemplates& templates,
                                      SandboxSpec defaults = {});

// Of a listing of sandboxes.
struct Filter {
  std::vector<store::LabelFilter> labels;
  bool running = true;
  bool paused = true;
  bool oldest_first = false;
  Timestamp since;
  std::string template_id;  // Empty for any.
};
Result<Filter> ParseFilter(const http::Fields& query);

}  // namespace space::api::e2b
