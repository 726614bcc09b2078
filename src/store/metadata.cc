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

}  // namespace space::store
