// Every fallible function returns a Result. Exceptions stop at the adapter of the library that
// throws them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>
#include <vector>

#include "base/strings.h"

namespace space {

// Kinds differ by what the caller can do. Their numbers cross the guest channel: only append.
enum class ErrorKind : uint8_t {
  kInternal,
  kInvalid,       // The request is malformed.
  kSchema,        // The request is well-formed, but a field is wrong.
  kUnauthorized,  // No valid credentials.
  kForbidden,
  kNotFound,
  kConflict,     // The target is in the wrong state.
  kKeyReused,    // An idempotency key came back with another request.
  kUnsupported,  // This host cannot do it.
  kTooLarge,
  kWrongMediaType,
  kWrongMethod,
  kOutOfRange,
  kNoSpace,
  kExhausted,    // A limit inside one sandbox.
  kCapacity,     // A limit of the host; retry later.
  kTimeout,      // A peer was too slow.
  kUnavailable,  // A peer went away; retry.
  kGuest,        // The guest broke the protocol or stopped answering.
};
inline constexpr ErrorKind kLastErrorKind = ErrorKind::kGuest;

struct ErrorDetail {
  std::string key;
  std::string value;
};

// A code for programs to act on where an error's kind is not enough. Declare each as a constant:
// in base/reasons.h, or beside the only code that sets it.
struct Reason {
  constexpr explicit Reason(std::string_view its_code) : code(its_code) {}
  std::string_view code;
};

struct Error {
  ErrorKind kind = ErrorKind::kInternal;
  std::string message;
  std::vector<ErrorDetail> details;

  // Prefixes the message with what was being done: "opening x: permission denied".
  [[nodiscard]] Error In(std::string_view context) const;
  // Adds a fact for programs to act on, such as the name of the wrong field.
  [[nodiscard]] Error With(std::string key, std::string value) const;
  [[nodiscard]] Error As(ErrorKind new_kind) const;
  // The reason is the detail "reason".
  [[nodiscard]] Error Because(Reason reason) const;
  bool Is(Reason reason) const;
  bool HasReason() const { return Detail("reason").has_value(); }
  // The first detail with this key.
  std::optional<std::string> Detail(std::string_view key) const;
};

template <typename... Parts>
[[nodiscard]] Error MakeError(ErrorKind kind, const Parts&... parts) {
  return Error{kind, StrCat(parts...)};
}

// An error about one field of a request. Its message starts with the field, which is also a detail.
[[nodiscard]] Error FieldError(ErrorKind kind, std::string_view field, const auto&... parts) {
  return MakeError(kind, field, ": ", parts...).With("field", std::string(field));
}

// Describes `number`, an errno value, with the kind that suits it.
[[nodiscard]] Error ErrnoError(int number, std::string_view action);

// Describes errno after a failed `action`.
template <typename... Parts>
[[nodiscard]] Error SystemError(const Parts&... action) {
  const int number = errno;
  return ErrnoError(number, StrCat(action...));
}

template <typename T = void>
class [[nodiscard]] Result : public tl::expected<T, Error> {
 public:
  using tl::expected<T, Error>::expected;
  Result(Error error) : tl::expected<T, Error>(tl::unexpect, std::move(error)) {}  // NOLINT

  // Its success or its error, without its value.
  Result<void> status() const { return this->has_value() ? Result<void>() : this->error(); }
};

inline Result<> Ok() { return {}; }

// For system calls that return a negative number and set errno.
template <typename... Parts>
Result<> CheckSystem(int64_t returned, const Parts&... action) {
  if (returned < 0) return SystemError(action...);
  return Ok();
}

}  // namespace space

#define SPACE_CONCAT_(a, b) a##b
#define SPACE_UNIQUE_(line) SPACE_CONCAT_(result_at_line_, line)
#define SPACE_TRY_(leave, name, ...)                                     \
  do {                                                                   \
    if (auto name = (__VA_ARGS__); !name) leave std::move(name.error()); \
  } while (false)
#define SPACE_ASSIGN_(leave, name, target, ...) \
  auto name = (__VA_ARGS__);                    \
  if (!name) leave std::move(name.error());     \
  target = std::move(*name)

// TRY(result) returns its error, if any. TRY_ASSIGN(auto x, result) also keeps its value.
#define TRY(...) SPACE_TRY_(return, SPACE_UNIQUE_(__COUNTER__), __VA_ARGS__)
#define TRY_ASSIGN(target, ...) \
  SPACE_ASSIGN_(return, SPACE_UNIQUE_(__COUNTER__), target, __VA_ARGS__)
#define CO_TRY(...) SPACE_TRY_(co_return, SPACE_UNIQUE_(__COUNTER__), __VA_ARGS__)
#define CO_TRY_ASSIGN(target, ...) \
  SPACE_ASSIGN_(co_return, SPACE_UNIQUE_(__COUNTER__), target, __VA_ARGS__)
