#include "base/result.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace space {
namespace {

ErrorKind KindOf(int number) {
  switch (number) {
    case ENOENT: return ErrorKind::kNotFound;
    case EACCES:
    case EPERM:
    case EROFS: return ErrorKind::kForbidden;
    case EEXIST:
    case ENOTEMPTY:
    case EBUSY: return ErrorKind::kConflict;
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case EXDEV:
    case EINVAL: return ErrorKind::kInvalid;
    case ENOSPC:
    case EDQUOT: return ErrorKind::kNoSpace;
    case EAGAIN:
    case ENOMEM:
    case EMFILE:
    case ENFILE: return ErrorKind::kExhausted;
    case EPIPE:
    case ECONNRESET:
    case ECONNREFUSED: return ErrorKind::kUnavailable;
    default: return ErrorKind::kInternal;
  }
}

}  // namespace

Error Error::In(std::string_view context) const {
  return Error{kind, StrCat(context, ": ", message), details};
}

Error Error::With(std::string key, std::string value) const {
  Error extended = *this;
  extended.details.push_back({std::move(key), std::move(value)});
  return extended;
}

Error Error::Because(Reason reason) const { return With("reason", std::string(reason.code)); }

bool Error::Is(Reason reason) const {
  return std::ranges::any_of(details, [reason](const ErrorDetail& detail) {
    return detail.key == "reason" && detail.value == reason.code;
  });
}

std::optional<std::string> Error::Detail(std::string_view key) const {
  const auto found = std::ranges::find(details, key, &ErrorDetail::key);
  return found == details.end() ? std::nullopt : std::optional(found->value);
}

Error Error::As(ErrorKind new_kind) const { return Error{new_kind, message, details}; }

Error ErrnoError(int number, std::string_view action) {
  return MakeError(KindOf(number), action, ": ", std::generic_category().message(number));
}

}  // namespace space
