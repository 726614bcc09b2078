#include "store/built_image.h"

#include <boost/json/value_from.hpp>

#include "store/metadata.h"

namespace space::store {

std::string BuiltImageToText(const BuiltImagePtr& image) {
  if (!image) return "";
  const ImageConfig& config = image->config;
  json::object object = {{"digest", image->digest},
                         {"root", image->root},
                         {"bytes", static_cast<int64_t>(image->bytes)},
                         {"env", TextsToJson(config.env)},
                         {"workdir", config.workdir},
                         {"user", config.user},
                         {"entrypoint", json::value_from(config.entrypoint)},
                         {"command", json::value_from(config.command)}};
  if (const std::optional<Startup>& startup = image->startup) {
    object["startup"] = json::object{{"command", json::value_from(startup->command)},
                                     {"ready_check", json::value_from(startup->ready_check)},
                                     {"user", startup->user}};
  }
  return ToJson(std::move(object));
}

Result<BuiltImagePtr> BuiltImageFromText(std::string_view text) {
  if (text.empty()) return BuiltImagePtr();
  TRY_ASSIGN(const json::object object, ParseJsonObject(text));
  BuiltImage image{.digest = StringAt(object, "digest"),
                   .root = StringAt(object, "root"),
                   .bytes = static_cast<uint64_t>(IntAt(object, "bytes")),
                   .config = {TextsFromJson(ObjectAt(object, "env")), StringAt(object, "workdir"),
                              StringAt(object, "user"), StringsAt(object, "entrypoint"),
                              StringsAt(object, "command")}};
  if (const json::object& startup = ObjectAt(object, "startup"); !startup.empty()) {
    image.startup = Startup{StringsAt(startup, "command"), StringsAt(startup, "ready_check"),
                            StringAt(startup, "user")};
  }
  return std::make_shared<const BuiltImage>(std::move(image));
}

}  // namespace space::store
