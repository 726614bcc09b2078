#include "base/object_reader.h"

#include "base/crypto.h"

namespace space {
namespace {

Error MemberError(ErrorKind kind, std::string_view prefix, std::string_view key,
                  std::string_view problem) {
  return FieldError(kind, StrCat(prefix, Printable(key.substr(0, 200))), problem);
}

}  // namespace

ObjectReader::ObjectReader(const json::object& object, std::string prefix,
                           std::shared_ptr<Shared> shared)
    : shared_(std::move(shared)), index_(shared_->objects.size()) {
  shared_->objects.push_back({&object, std::move(prefix), {}});
}

bool ObjectReader::Has(std::string_view key) const {
  const json::value* value = seen().object->if_contains(key);
  return value != nullptr && !value->is_null();
}

std::string_view ObjectReader::Need(std::string_view key) {
  if (!Has(key)) Reject(key, "is required");
  return key;
}

std::vector<std::string> ObjectReader::Keys() const {
  std::vector<std::string> keys;
  for (const auto& member : *seen().object) keys.emplace_back(member.key());
  return keys;
}

const json::value* ObjectReader::Raw(std::string_view key) {
  seen().read.emplace(key);
  return Has(key) ? seen().object->if_contains(key) : nullptr;
}

std::optional<std::string> ObjectReader::CheckText(std::string_view key, const json::value& value,
                                                   size_t max_bytes) {
  const json::string* text = value.if_string();
  if (text == nullptr) {
    Reject(key, "must be a string");
  } else if (text->size() > max_bytes) {
    Reject(key, StrCat("is longer than ", max_bytes, " bytes"));
  } else if (text->find('\0') != json::string::npos) {
    Reject(key, "must not contain a NUL character");
  } else {
    return std::string(*text);
  }
  return std::nullopt;
}

std::optional<std::string> ObjectReader::Text(std::string_view key, size_t max_bytes) {
  const json::value* value = Raw(key);
  return value != nullptr ? CheckText(key, *value, max_bytes) : std::nullopt;
}

std::optional<std::vector<std::string>> ObjectReader::TextList(std::string_view key,
                                                               size_t max_items,
                                                               size_t max_total_bytes) {
  const json::value* value = Raw(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_array() || value->get_array().size() > max_items) {
    Reject(key, StrCat("must be a list of at most ", max_items, " strings"));
    return std::nullopt;
  }
  std::vector<std::string> list;
  size_t total = 0;
  for (const json::value& item : value->get_array()) {
    list.push_back(CheckText(key, item, max_total_bytes).value_or(""));
    total += list.back().size();
  }
  if (total > max_total_bytes)
    Reject(key, StrCat("is longer than ", max_total_bytes, " bytes in all"));
  return list;
}

std::optional<std::string> ObjectReader::Base64(std::string_view key, size_t max_bytes) {
  const json::value* value = Raw(key);
  if (value == nullptr) return std::nullopt;
  std::optional<std::string> data =
      value->is_string() ? FromBase64(value->get_string()) : std::nullopt;
  if (!data) {
    Reject(key, "must be padded, standard base64");
  } else if (data->size() > max_bytes) {
    Reject(key, StrCat("holds more than ", max_bytes, " bytes"), ErrorKind::kTooLarge);
  }
  return data;
}

std::optional<int64_t> ObjectReader::Int(std::string_view key, int64_t min, int64_t max) {
  const json::value* value = Raw(key);
  if (value == nullptr) return std::nullopt;
  const int64_t* number = value->if_int64();
  if (number != nullptr && *number >= min && *number <= max) return *number;
  Reject(key, StrCat("must be a whole number from ", min, " to ", max));
  return std::nullopt;
}

std::optional<bool> ObjectReader::Bool(std::string_view key) {
  const json::value* value = Raw(key);
  if (value == nullptr) return std::nullopt;
  if (value->is_bool()) return value->get_bool();
  Reject(key, "must be true or false");
  return std::nullopt;
}

std::optional<Duration> ObjectReader::Span(std::string_view key) {
  const json::value* value = Raw(key);
  if (value == nullptr) return std::nullopt;
  const Result<Duration> span =
      ParseDuration(value->is_string() ? std::string(value->get_string()) : ToJson(*value));
  if (span) return *span;
  Reject(key, span.error().message);
  return std::nullopt;
}

ObjectReader ObjectReader::Object(std::string_view key) {
  if (const json::value* value = Raw(key); value != nullptr && !value->is_object()) {
    Reject(key, "must be an object");
  }
  return {ObjectAt(*seen().object, key), StrCat(seen().prefix, key, '.'), shared_};
}

std::vector<ObjectReader> ObjectReader::ObjectList(std::string_view key, size_t max_items) {
  const json::value* value = Raw(key);
  const json::array& items = ArrayAt(*seen().object, key);
  if ((value != nullptr && !value->is_array()) || items.size() > max_items ||
      !std::ranges::all_of(items, &json::value::is_object)) {
    Reject(key, StrCat("must be a list of at most ", max_items, " objects"));
    return {};
  }
  std::vector<ObjectReader> readers;
  for (const json::value& item : items) {
    readers.push_back(
        {item.get_object(), StrCat(seen().prefix, key, '[', readers.size(), "]."), shared_});
  }
  return readers;
}

void ObjectReader::Reject(std::string_view key, std::string_view problem, ErrorKind kind) {
  if (!shared_->error) shared_->error = MemberError(kind, seen().prefix, key, problem);
}

Result<> ObjectReader::Finish() const {
  if (shared_->error) return *shared_->error;
  for (const Seen& each : shared_->objects) {
    for (const auto& member : *each.object) {
      if (member.value().is_null() || each.read.contains(std::string_view(member.key()))) continue;
      return MemberError(ErrorKind::kSchema, each.prefix, member.key(), "is not a known field");
    }
  }
  return Ok();
}

}  // namespace space
