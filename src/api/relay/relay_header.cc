#include "api/relay/relay_header.h"

#include "base/strings.h"

namespace space::api::relay {

std::string RelayRequestHeader::ToString() const {
  std::string text = StrCat("client=", client, secure ? " secure" : "");
  if (!sandbox.empty()) text += StrCat(" sandbox=", sandbox.str());
  if (room_mib > 0) text += StrCat(" room=", room_mib);
  if (IsUuid(id)) text += StrCat(" id=", id);
  return text;
}

RelayRequestHeader RelayRequestHeader::Parse(std::string_view text) {
  RelayRequestHeader note;
  for (const std::string_view word : Split(text, ' ')) {
    const std::string_view name = word.substr(0, word.find('='));
    const std::string_view value = word.substr(std::min(word.size(), name.size() + 1));
    if (name == "client") note.client = value;
    if (name == "secure") note.secure = true;
    if (name == "sandbox") note.sandbox = SandboxId::Parse(value).value_or(SandboxId());
    if (name == "id" && IsUuid(value)) note.id = value;
    if (name == "room") note.room_mib = ParseInt<uint32_t>(value).value_or(0);
  }
  return note;
}

std::string RelayResponseHeader::ToString() const {
  return StrCat(known ? "known" : "anonymous", declined ? " declined" : "",
                departed ? " departed" : "");
}

RelayResponseHeader RelayResponseHeader::Parse(std::string_view text) {
  RelayResponseHeader note;
  for (const std::string_view word : Split(text, ' ')) {
    if (word == "declined") note.declined = true;
    if (word == "departed") note.departed = true;
    if (word == "known") note.known = true;
  }
  return note;
}

}  // namespace space::api::relay
