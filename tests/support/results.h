// Assertions about Results.
#pragma once

#include <gmock/gmock.h>

#include <ostream>
#include <stdexcept>

#include "base/result.h"

namespace space {

// The names that most tests use.
using enum ErrorKind;
using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;
using testing::UnorderedElementsAre;

// The value of a Result that has to be good. An error ends the test with its message.
template <typename T>
T Must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

inline void PrintTo(ErrorKind kind, std::ostream* out) {
  *out << "kind " << static_cast<int>(kind);
}

template <typename T>
void PrintTo(const Result<T>& result, std::ostream* out) {
  *out << (result ? "success"
                  : testing::PrintToString(result.error().kind) + ": " + result.error().message);
}

MATCHER(IsOk, "") { return arg.has_value(); }

MATCHER_P(Fails, kind, "") { return !arg && arg.error().kind == kind; }

// `text` is a part of the message.
MATCHER_P2(Fails, kind, text, "") {
  return !arg && arg.error().kind == kind && arg.error().message.find(text) != std::string::npos;
}

// A detail of the error, or "(accepted)" if there is no error.
template <typename T>
std::string DetailOf(const Result<T>& result, std::string_view key) {
  if (result) return "(accepted)";
  for (const ErrorDetail& detail : result.error().details) {
    if (detail.key == key) return detail.value;
  }
  return StrCat("(no ", key, " in: ", result.error().message, ")");
}

}  // namespace space
