#include "policy/edits.h"

#include <algorithm>

namespace space::policy {
namespace {

// Whether `wide` has every host of `narrow`, on whatever ports.
bool HasHostsOf(const Destination& wide, const Destination& narrow) {
  if (wide.is_name()) return narrow.is_name() && Destination{wide.kind, wide.name}.Covers(narrow);
  return wide.range.is_everything() || (!narrow.is_name() && wide.range.bits <= narrow.range.bits &&
                                        wide.range.Contains(narrow.range.base));
}

// An allow rule is of use if any of it is left, but a deny rule must hold in full.
Result<> CheckInForce(const Document& document, bool allow, const Destination& to) {
  if (allow == document.allow_first) return Ok();
  const auto overridden = [&](std::string_view by) {
    return MakeError(ErrorKind::kConflict, allow ? "allowing " : "denying ", to.ToString(),
                     " would not take effect, because ", by, " wins; replace the policy instead");
  };
  if (!allow && !document.profiles.empty()) return overridden("what a profile allows");
  for (const Destination& other : allow ? document.egress.deny : document.egress.allow) {
    const auto has = [&other](uint16_t port) { return other.HasPort(port); };
    const bool wins = allow ? HasHostsOf(other, to) && !other.reads_requests() &&
                                  (other.ports.empty() ||
                                   (!to.ports.empty() && std::ranges::all_of(to.ports, has)))
                            : (HasHostsOf(other, to) || HasHostsOf(to, other)) &&
                                  (to.ports.empty() || std::ranges::any_of(to.ports, has));
    if (wins)
      return overridden(StrCat("the rule that ", allow ? "denies " : "allows ", other.ToString()));
  }
  return Ok();
}

template <typename T>
Result<> AddOnce(std::vector<T>& list, const T& item, size_t most, std::string_view what) {
  if (std::ranges::count(list, item) > 0) return Ok();
  if (list.size() >= most) {
    return MakeError(ErrorKind::kConflict, "the policy already has ", most, ' ', what,
                     "; replace it with a shorter one");
  }
  list.push_back(item);
  return Ok();
}

}  // namespace

Edit ReadEdit(ObjectReader fields, bool allow) {
  Edit edit{allow, ReadRules(fields, "destinations")};
  if (allow) edit.profiles = ReadProfileNames(fields);
  if (edit.destinations.empty() && edit.profiles.empty())
    fields.Reject("destinations", "must name a destination");
  return edit;
}

json::object EditToJson(const Edit& edit) {
  json::object view = {{"destinations", DestinationsToJson(edit.destinations)}};
  if (edit.allow) view["profiles"] = json::array(edit.profiles.begin(), edit.profiles.end());
  return view;
}

Result<Document> Edited(Document document, const Edit& edit) {
  Lists& lists = document.egress;
  for (const Destination& to : edit.destinations) {
    if (!edit.is_answer) std::erase(edit.allow ? lists.deny : lists.allow, to);
    TRY(AddOnce(edit.allow ? lists.allow : lists.deny, to, kMaxDestinations, "such rules"));
  }
  for (const std::string& name : edit.profiles)
    TRY(AddOnce(document.profiles, name, kMaxProfiles, "profiles"));
  for (const Destination& to : edit.destinations) TRY(CheckInForce(document, edit.allow, to));
  return document;
}

}  // namespace space::policy
