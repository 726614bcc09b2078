#include "db/field.h"

namespace space::db::internal {

Error IsNot(std::string_view expected) {
  return MakeError(ErrorKind::kInternal, "its value is not ", expected);
}

Result<std::string> TakeText(SqlValue value) {
  if (auto* text = std::get_if<std::string>(&value)) return std::move(*text);
  return IsNot("text");
}

Result<int64_t> TakeInt(const SqlValue& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return *number;
  return IsNot("an integer");
}

Result<> FromSql(SqlValue value, std::string* text) {
  TRY_ASSIGN(*text, TakeText(std::move(value)));
  return Ok();
}

Result<> FromSql(SqlValue value, std::vector<std::string>* words) {
  TRY_ASSIGN(const std::string text, TakeText(std::move(value)));
  for (const std::string_view word : Split(text, ' ')) {
    if (!word.empty()) words->emplace_back(word);
  }
  return Ok();
}

}  // namespace space::db::internal
