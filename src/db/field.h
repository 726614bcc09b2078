// How a C++ variable is stored in a column.
//
//   TEXT     std::string; an Id ('' if it is empty); std::vector<std::string> (joined by spaces)
//   BIGINT   an integer; bool; Timestamp (microseconds since 1970); Duration (milliseconds)
//   or NULL  std::optional of any of those
//
// Any other type needs Enum, Text or Json below. Reading a value of another type is an error.
#pragma once

#include "base/id.h"
#include "base/json.h"
#include "db/database.h"

namespace space::db {

namespace internal {

inline SqlValue ToSql(const std::string& text) { return text; }
inline SqlValue ToSql(const std::vector<std::string>& words) { return Join(words, " "); }
inline SqlValue ToSql(Timestamp time) { return ToMicros(time); }
inline SqlValue ToSql(Duration span) { return span.count(); }
SqlValue ToSql(std::integral auto number) { return static_cast<int64_t>(number); }
template <const std::string_view& kPrefix>
SqlValue ToSql(const Id<kPrefix>& id) {
  return id.str();
}
template <typename T>
SqlValue ToSql(const std::optional<T>& value) {
  return value ? ToSql(*value) : SqlValue();
}

// It never quotes the value, which may be a secret.
Error IsNot(std::string_view expected);
Result<std::string> TakeText(SqlValue value);
Result<int64_t> TakeInt(const SqlValue& value);

Result<> FromSql(SqlValue value, std::string* text);
Result<> FromSql(SqlValue value, std::vector<std::string>* words);
// For integers, bool, Timestamp and Duration.
template <typename T>
Result<> FromSql(SqlValue value, T* number) {
  TRY_ASSIGN(const int64_t stored, TakeInt(value));
  if constexpr (std::same_as<T, Timestamp>) {
    *number = FromMicros(stored);
  } else {
    *number = static_cast<T>(stored);
  }
  return std::same_as<T, bool> || ToSql(*number) == value ? Ok() : IsNot("in range");
}
template <const std::string_view& kPrefix>
Result<> FromSql(SqlValue value, Id<kPrefix>* id) {
  TRY_ASSIGN(const std::string text, TakeText(std::move(value)));
  *id = Id<kPrefix>::Parse(text).value_or(Id<kPrefix>());
  return id->str() == text ? Ok() : IsNot(StrCat("an id that starts with ", kPrefix));
}
template <typename T>
Result<> FromSql(SqlValue value, std::optional<T>* maybe) {
  maybe->reset();
  return value == SqlValue() ? Ok() : FromSql(std::move(value), &maybe->emplace());
}

template <auto kDecode, typename Stored, typename T>
Result<> DecodeInto(const Stored& stored, T* variable) {
  if constexpr (std::invocable<decltype(kDecode), const Stored&, T*>) {
    return kDecode(stored, variable);
  } else {
    TRY_ASSIGN(*variable, Result<T>(kDecode(stored)));
    return Ok();
  }
}

}  // namespace internal

// Points at a variable, and converts it to and from its stored form.
class Field {
 public:
  using Getter = SqlValue (*)(const void*);
  using Setter = Result<> (*)(SqlValue, void*);

  Field(void* variable, Getter get, Setter set) : variable_(variable), get_(get), set_(set) {}
  template <typename T>
  Field(T* variable)  // NOLINT(google-explicit-constructor)
      : Field(
            variable,
            [](const void* from) { return internal::ToSql(*static_cast<const T*>(from)); },
            [](SqlValue value, void* to) {
              return internal::FromSql(std::move(value), static_cast<T*>(to));
            }) {}

  SqlValue Get() const { return get_(variable_); }
  Result<> Set(SqlValue value) const { return set_(std::move(value), variable_); }

 private:
  void* variable_;
  Getter get_;
  Setter set_;
};

// Stored as the text that kEncode returns. kDecode takes that text, and either returns the value
// (or a Result of it), or takes a pointer to the variable too and fills it in.
template <auto kEncode, auto kDecode, typename T>
Field Text(T* variable) {
  return {variable,
          [](const void* from) { return SqlValue(kEncode(*static_cast<const T*>(from))); },
          [](SqlValue value, void* to) -> Result<> {
            TRY_ASSIGN(const std::string text, internal::TakeText(std::move(value)));
            return internal::DecodeInto<kDecode>(text, static_cast<T*>(to));
          }};
}

// Like Text, with functions to and from a JSON object.
template <auto kEncode, auto kDecode, typename T>
Field Json(T* variable) {
  constexpr auto kToText = +[](const T& from) { return ToJson(kEncode(from)); };
  constexpr auto kFromText = +[](const std::string& text, T* to) -> Result<> {
    TRY_ASSIGN(const json::object object, ParseJsonObject(text));
    return internal::DecodeInto<kDecode>(object, to);
  };
  return Text<kToText, kFromText>(variable);
}

// Stored by its name in kNames. A name that a later release has added reads as kUnknown.
template <const auto& kNames, auto kUnknown>
Field Enum(decltype(kUnknown)* variable) {
  constexpr auto kToText = +[](decltype(kUnknown) value) { return std::string(kNames(value)); };
  constexpr auto kFromText =
      +[](const std::string& name) { return kNames.Parse(name).value_or(kUnknown); };
  return Text<kToText, kFromText>(variable);
}

}  // namespace space::db
