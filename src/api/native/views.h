// Pieces that several replies are made of.
#pragma once

#include "base/json.h"
#include "base/shape.h"
#include "base/time.h"

namespace space::api::native {

inline json::value TextOrNull(const std::string& text) {
  return text.empty() ? json::value() : json::value(text);
}

inline json::value TimeOrNull(std::optional<Timestamp> time) {
  return TextOrNull(time ? FormatTimestamp(*time) : "");
}

inline json::object ShapeToJson(Shape shape) {
  return {{"vcpu", shape.vcpu}, {"memory_mib", shape.memory_mib}, {"disk_mib", shape.disk_mib}};
}

}  // namespace space::api::native
