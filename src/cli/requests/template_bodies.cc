#include "cli/requests/template_bodies.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "base/crypto.h"
#include "image/build_spec.h"
#include "model/template_names.h"

namespace space::cli {
namespace {

constexpr std::string_view kInName = "abcdefghijklmnopqrstuvwxyz0123456789._-";

std::string AsName(std::string_view text) {
  std::string name = ToLower(text.substr(0, 100));
  std::ranges::replace_if(name, [](char c) { return kInName.find(c) == kInName.npos; }, '-');
  return name.erase(0, name.find_first_not_of(".-_"));
}

}  // namespace

void DeclareTemplateSettings(Syntax& syntax, TemplateSettings* settings) {
  syntax.Option("--description", "TEXT", &settings->description, "What it is for");
  syntax.Option("--pool", "N", &settings->pool, "Keep this many warm VMs of it ready",
                {.range = {{0, 32}}});
  DeclareNetwork(syntax, &settings->network);
}

Result<std::string> TagPath(std::string_view name) {
  // Not ParseTemplateName, which refuses the names that are built in.
  const std::vector<std::string_view> parts = Split(name, ':');
  const auto is_part = [](std::string_view part) {
    return IsMadeOf(part, kInName) && !part.starts_with('.');
  };
  if (parts.size() > 2 || !std::ranges::all_of(parts, is_part)) {
    return MakeError(ErrorKind::kInvalid, Quote(name),
                     " is not NAME or NAME:TAG, in lower-case letters, digits and . _ -");
  }
  return StrCat("/v1/templates/", parts.front(), "/tags/",
                parts.size() == 2 ? parts.back() : "latest");
}

Result<std::string> NameForImage(std::string_view reference) {
  const std::string_view path = Split(reference, '@').front();
  const std::vector<std::string_view> last = Split(Split(path, '/').back(), ':');
  const std::string name = AsName(last.front());
  const std::string tag = last.size() > 1 ? AsName(last.back()) : "latest";
  const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
  if (name.empty() || tag.empty() || last.size() > 2 || path.find("://") != path.npos ||
      !std::ranges::all_of(reference, is_visible)) {
    return MakeError(ErrorKind::kInvalid, Quote(reference),
                     " is not an image's reference, such as python:3.13");
  }
  return StrCat(name, '-', ToHex(Sha256(reference)).substr(0, 12), ':', tag);
}

json::array PossibleTemplates(const std::string& dockerfile, const json::object& build_args) {
  std::set<std::string> images;
  std::set<std::string> stages;
  std::set<std::string> values;
  for (const auto& [name, value] : build_args) values.emplace(value.get_string());
  std::istringstream words(dockerfile);
  std::string before;
  for (std::string word; words >> word;) {
    std::erase_if(word, [](char c) { return c == '"' || c == '\'' || c < 0; });
    const std::string after_equals = word.substr(word.find('=') + 1);
    if (word.starts_with("--from=")) images.insert(after_equals);
    if (word.starts_with("--") || word == "\\") continue;
    if (before == "from") images.insert(word);
    if (before == "as") stages.insert(ToLower(word));
    if (before == "arg") values.insert(after_equals);
    before = ToLower(word);
  }
  const auto has_variable = [](const std::string& image) { return image.starts_with('$'); };
  if (std::ranges::any_of(images, has_variable)) images.merge(values);
  json::array names;
  for (const std::string& image : images) {
    if (TagPath(image) && !stages.contains(image) && names.size() < image::kMaxTemplates)
      names.emplace_back(image);
  }
  return names;
}

json::array CommandWords(const std::string& text) {
  const json::object parsed =
      ParseJsonObject(StrCat("{\"words\":", text, '}')).value_or(json::object());
  const json::array& words = ArrayAt(parsed, "words");
  const auto is_text = [](const json::value& word) { return word.is_string(); };
  if (!words.empty() && std::ranges::all_of(words, is_text)) return words;
  return {"/bin/sh", "-c", text};
}

std::vector<std::string> ImageCommand(const json::object& config,
                                      const std::optional<std::string>& entrypoint,
                                      const Words& typed) {
  std::vector<std::string> command;
  if (!entrypoint) {
    command = StringsAt(config, "entrypoint");
  } else if (!entrypoint->empty()) {
    command.push_back(*entrypoint);
  }
  const Words arguments = !entrypoint && typed.empty() ? StringsAt(config, "cmd") : typed;
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

Result<json::object> BuildBody(const BuildArguments& typed) {
  const TemplateSettings& settings = typed.settings;
  std::vector<std::string> names;
  for (const std::string& name : typed.names) {
    TRY_ASSIGN(names.emplace_back(), ParseTemplateName(name));
  }
  if (names.empty()) return MakeError(ErrorKind::kInvalid, "name the template with -t NAME[:TAG]");
  TRY(RequireUtf8({typed.target, typed.start, typed.ready, settings.description.value_or("")}));

  json::object body{{"name", NameIn(names.front())}};
  json::array& tags = body["tags"].emplace_array();
  for (const std::string& name : names) {
    const json::value tag(TagIn(name));
    if (NameIn(name) == NameIn(names.front()) && std::ranges::count(tags, tag) == 0)
      tags.push_back(tag);
  }
  if (!typed.build_args.empty()) {
    TRY_ASSIGN(body["build_args"], Variables(typed.build_args, "--build-arg"));
  }
  if (!typed.target.empty()) body["target"] = typed.target;
  if (typed.no_cache) body["no_cache"] = true;
  if (typed.pull) body["pull"] = true;
  if (settings.description) body["description"] = *settings.description;
  if (!typed.start.empty()) body["start_command"] = CommandWords(typed.start);
  if (!typed.ready.empty()) body["ready_command"] = CommandWords(typed.ready);
  if (settings.pool) body["pool_size"] = *settings.pool;
  TRY_ASSIGN(json::object resources, Resources(typed.shape));
  if (!resources.empty()) body["resources"] = std::move(resources);
  if (HasPolicy(settings.network)) {
    TRY_ASSIGN(body["network_policy"], PolicyBody(settings.network));
  }
  return body;
}

Result<json::object> SettingsBody(const TemplateSettings& settings, bool no_policy) {
  TRY(RequireUtf8({settings.description.value_or("")}));
  json::object body;
  if (settings.description) body["description"] = *settings.description;
  if (settings.pool) body["pool_size"] = *settings.pool;
  if (HasPolicy(settings.network)) {
    TRY_ASSIGN(json::object policy, PolicyBody(settings.network));
    body["network_policy"] = json::object{{"mode", "set"}, {"policy", std::move(policy)}};
  } else if (no_policy) {
    body["network_policy"].emplace_object()["mode"] = "none";
  }
  if (body.empty())
    return MakeError(ErrorKind::kInvalid, "nothing to change; see `space template update --help`");
  return body;
}

Result<json::object> VolumeUse(std::string_view text) {
  TRY(RequireUtf8({std::string(text)}));
  const std::vector<std::string_view> parts = Split(text, ':');
  if (text.starts_with('/') || text.starts_with('.') || text.starts_with('~')) {
    return MakeError(ErrorKind::kInvalid, "--volume ", Quote(text),
                     ": a sandbox cannot mount a folder of this machine; --copy copies one in");
  }
  const std::string_view mode = parts.size() == 3 ? parts.back() : "rw";
  if (parts.size() < 2 || parts.size() > 3 || parts[0].empty() || !parts[1].starts_with('/') ||
      (mode != "ro" && mode != "rw")) {
    return MakeError(ErrorKind::kInvalid, "--volume ", Quote(text),
                     " is not NAME:/PATH or NAME:/PATH:ro");
  }
  return json::object{{"volume", parts[0]}, {"path", parts[1]}, {"read_only", mode == "ro"}};
}

}  // namespace space::cli
