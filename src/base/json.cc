#include "base/json.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/stream_parser.hpp>

namespace space {
namespace {

void RepairStrings(json::value& value) {
  if (json::string* text = value.if_string()) {
    *text = ValidUtf8(*text);
  } else if (json::array* array = value.if_array()) {
    for (json::value& element : *array) RepairStrings(element);
  } else if (json::object* object = value.if_object()) {
    json::object repaired(object->size());
    for (auto& member : *object) {
      RepairStrings(member.value());
      repaired[ValidUtf8(member.key())] = std::move(member.value());
    }
    *object = std::move(repaired);
  }
}

const json::value& At(const json::object& object, std::string_view key) {
  static const json::value kNull;
  const json::value* value = object.if_contains(key);
  return value != nullptr ? *value : kNull;
}

}  // namespace

Result<json::object> ParseJsonObject(std::string_view text) {
  json::parse_options options;
  options.max_depth = kMaxJsonDepth;
  json::stream_parser parser({}, options);
  boost::system::error_code error;
  const size_t consumed = parser.write(text, error);
  if (!error) parser.finish(error);
  if (error) {
    return MakeError(ErrorKind::kInvalid, "malformed JSON at byte ", consumed, ", on line ",
                     1 + std::ranges::count(text.substr(0, consumed), '\n'), ": ", error.message());
  }
  json::value value = parser.release();
  if (!value.is_object()) return MakeError(ErrorKind::kSchema, "the JSON must be an object");
  return std::move(value.get_object());
}

std::string ToJson(json::value value) {
  // Checking the text is much cheaper than rebuilding the value, and nearly all text is valid.
  if (std::string text = json::serialize(value); ValidUtf8(text) == text) return text;
  RepairStrings(value);
  return json::serialize(value);
}

const json::object& ObjectAt(const json::object& object, std::string_view key) {
  static const json::object kEmpty;
  const json::object* member = At(object, key).if_object();
  return member != nullptr ? *member : kEmpty;
}

const json::array& ArrayAt(const json::object& object, std::string_view key) {
  static const json::array kEmpty;
  const json::array* member = At(object, key).if_array();
  return member != nullptr ? *member : kEmpty;
}

std::string StringAt(const json::object& object, std::string_view key) {
  const json::string* member = At(object, key).if_string();
  return member != nullptr ? std::string(*member) : "";
}

std::vector<std::string> StringsAt(const json::object& object, std::string_view key) {
  std::vector<std::string> texts;
  for (const json::value& each : ArrayAt(object, key)) {
    if (each.is_string()) texts.emplace_back(each.get_string());
  }
  return texts;
}

int64_t IntAt(const json::object& object, std::string_view key) {
  const int64_t* member = At(object, key).if_int64();
  return member != nullptr ? *member : 0;
}

bool BoolAt(const json::object& object, std::string_view key) { return At(object, key) == true; }

}  // namespace space
