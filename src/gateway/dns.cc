#include "gateway/dns.h"

#include <ldns/ldns.h>

#include <memory>

#include "policy/destination.h"

namespace space::gateway {
namespace {

constexpr uint32_t kTtlSeconds = 60;
constexpr size_t kLargestQuery = 1232;

using Packet = std::unique_ptr<ldns_pkt, void (*)(ldns_pkt*)>;
template <typename T>
using Allocated = std::unique_ptr<T, void (*)(void*)>;

ldns_pkt_rcode Answer(const ldns_rr* question, const LookUp& look_up, ldns_pkt* reply) {
  ldns_pkt_push_rr(reply, LDNS_SECTION_QUESTION, ldns_rr_clone(question));
  if (ldns_rr_get_class(question) != LDNS_RR_CLASS_IN) return LDNS_RCODE_NOTIMPL;
  const Allocated<char> text(ldns_rdf2str(ldns_rr_owner(question)), std::free);
  const Result<std::string> name = policy::ParseName(text ? text.get() : "");
  const std::optional<policy::Address> address = name ? look_up(*name) : std::nullopt;
  if (!address) return LDNS_RCODE_NXDOMAIN;
  if (ldns_rr_get_type(question) == LDNS_RR_TYPE_A) {
    ldns_rr* record = ldns_rr_clone(question);
    ldns_rr_set_question(record, false);
    ldns_rr_set_ttl(record, kTtlSeconds);
    ldns_rr_push_rdf(record, ldns_native2rdf_int32(LDNS_RDF_TYPE_A, address->v4()));
    ldns_pkt_push_rr(reply, LDNS_SECTION_ANSWER, record);
  }
  return LDNS_RCODE_NOERROR;
}

}  // namespace

std::optional<std::string> AnswerQuery(std::string_view message, const LookUp& look_up) {
  if (message.size() < LDNS_HEADER_SIZE || message.size() > kLargestQuery) return std::nullopt;
  // Zero the counts of the records after the question, so that ldns parses less of a guest's input.
  std::string question_only(message);
  question_only.replace(LDNS_ANCOUNT_OFF, 6, 6, '\0');
  ldns_pkt* parsed = nullptr;
  if (ldns_wire2pkt(&parsed, reinterpret_cast<const uint8_t*>(question_only.data()),
                    question_only.size()) != LDNS_STATUS_OK) {
    return std::nullopt;
  }
  const Packet query(parsed, ldns_pkt_free);
  if (ldns_pkt_qr(parsed)) return std::nullopt;

  const Packet reply(ldns_pkt_new(), ldns_pkt_free);
  ldns_pkt_set_id(reply.get(), ldns_pkt_id(parsed));
  ldns_pkt_set_opcode(reply.get(), ldns_pkt_get_opcode(parsed));
  ldns_pkt_set_rd(reply.get(), ldns_pkt_rd(parsed));
  ldns_pkt_set_qr(reply.get(), true);
  ldns_pkt_set_ra(reply.get(), true);
  const ldns_rr_list* questions = ldns_pkt_question(parsed);
  ldns_pkt_set_rcode(reply.get(),
                     ldns_pkt_get_opcode(parsed) != LDNS_PACKET_QUERY ? LDNS_RCODE_NOTIMPL
                     : ldns_rr_list_rr_count(questions) != 1
                         ? LDNS_RCODE_FORMERR
                         : Answer(ldns_rr_list_rr(questions, 0), look_up, reply.get()));
  uint8_t* bytes = nullptr;
  size_t size = 0;
  if (ldns_pkt2wire(&bytes, reply.get(), &size) != LDNS_STATUS_OK) return std::nullopt;
  const Allocated<uint8_t> owner(bytes, std::free);
  return std::string(reinterpret_cast<const char*>(bytes), size);
}

}  // namespace space::gateway
