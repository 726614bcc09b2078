#include "store/metadata.h"

namespace space::store {

json::object MetadataToJson(const Metadata& metadata) {
  json::object object;
  for (const auto& [name, value] : metadata) {
    std::visit([&](const auto& held) { object[name] = held; }, value);
  }
  return object;
}

Metadata MetadataFromJson(const json::object& object) {
  Metadata metadata;
  for (const auto& [name, value] : object) {
    metadata.emplace(name, value.is_bool()    ? MetadataValue(value.get_bool())
                           : value.is_int64() ? MetadataValue(value.get_int64())
                                              : MetadataValue(StringAt(object, name)));
  }
  return metadata;
}

json::object TextsToJson(const Environment& texts) {
  json::object object;
  for (const auto& [name, value] : texts) object[name] = value;
  return object;
}

Environment TextsFromJson(const json::object& object) {
  Environment texts;
  for (const auto& entry : object) texts.emplace(entry.key(), StringAt(object, entry.key()));
  return texts;
}

}  // namespace space::store
