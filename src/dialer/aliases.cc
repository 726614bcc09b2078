#include "dialer/aliases.h"

#include <ldns/ldns.h>

#include <memory>

#include "policy/lookups.h"

namespace space::dialer {

Result<Records> ScreenRecords(const policy::Policy& policy, policy::RecordType type,
                              std::string_view reply) {
  const Error unreadable = MakeError(ErrorKind::kUnavailable, "the resolver's reply is not valid");
  if (reply.empty()) return Records();
  ldns_pkt* parsed = nullptr;
  if (ldns_wire2pkt(&parsed, reinterpret_cast<const uint8_t*>(reply.data()), reply.size()) !=
      LDNS_STATUS_OK)
    return unreadable;
  const std::shared_ptr<ldns_pkt> packet(parsed, ldns_pkt_free);
  const ldns_rr_list* answers = ldns_pkt_answer(parsed);
  for (size_t i = 0; i < ldns_rr_list_rr_count(answers); ++i) {
    const std::shared_ptr<char> owner(ldns_rdf2str(ldns_rr_owner(ldns_rr_list_rr(answers, i))),
                                      std::free);
    const Result<std::string> name = policy::ParseName(owner ? owner.get() : "");
    if (!name) return Records{"private"};
    const policy::Verdict verdict = policy::DecideLookup(policy, *name, type);
    if (verdict.allow) continue;
    if (verdict.rule != policy::kDefaultRule) return Records{verdict.rule};
    if (policy::IsInternalName(*name)) return Records{"private"};
  }
  // The other sections may give the addresses of private hosts.
  for (ldns_rr_list* section : {ldns_pkt_authority(parsed), ldns_pkt_additional(parsed)}) {
    while (ldns_rr* record = ldns_rr_list_pop_rr(section)) ldns_rr_free(record);
  }
  ldns_pkt_set_nscount(parsed, 0);
  ldns_pkt_set_arcount(parsed, 0);
  uint8_t* bytes = nullptr;
  size_t size = 0;
  if (ldns_pkt2wire(&bytes, parsed, &size) != LDNS_STATUS_OK) return unreadable;
  const std::shared_ptr<uint8_t> written(bytes, std::free);
  return Records{.reply = std::string(reinterpret_cast<const char*>(bytes), size)};
}

}  // namespace space::dialer
