#include "gateway/dns.h"

#include <ldns/ldns.h>

#include "policy/destination.h"

namespace space::gateway {
namespace {

using policy::RecordType;

constexpr uint32_t kTtlSeconds = 60;
constexpr size_t kLargestQuery = 1232;
constexpr size_t kMaxRecords = 128;

using Packet = std::shared_ptr<ldns_pkt>;
template <typename T>
using Allocated = std::unique_ptr<T, void (*)(void*)>;

// Zeroes the counts of the sections from `first_unread` on, so that ldns parses less of the input.
Packet ReadPacket(std::string message, size_t first_unread) {
  if (message.size() < LDNS_HEADER_SIZE) return nullptr;
  std::fill(&message[first_unread], &message[LDNS_HEADER_SIZE], '\0');
  ldns_pkt* parsed = nullptr;
  if (ldns_wire2pkt(&parsed, reinterpret_cast<const uint8_t*>(message.data()), message.size()) !=
      LDNS_STATUS_OK) {
    return nullptr;
  }
  return {parsed, ldns_pkt_free};
}

std::string WritePacket(const ldns_pkt* packet) {
  uint8_t* bytes = nullptr;
  size_t size = 0;
  if (ldns_pkt2wire(&bytes, packet, &size) != LDNS_STATUS_OK) return "";
  const Allocated<uint8_t> owner(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), size};
}

std::string HostName(const ldns_rdf* name) {
  const Allocated<char> text(ldns_rdf2str(name), std::free);
  return policy::ParseName(text ? text.get() : "").value_or("");
}

// The whole records of one type among the answers. That leaves out the aliases that led to them.
std::vector<const ldns_rr*> RecordsIn(const ldns_pkt* resolved, RecordType type) {
  const size_t fields = type == RecordType::kSrv ? 4 : type == RecordType::kMx ? 2 : 1;
  std::vector<const ldns_rr*> records;
  const ldns_rr_list* answers = ldns_pkt_answer(resolved);
  for (size_t i = 0; i < ldns_rr_list_rr_count(answers) && records.size() < kMaxRecords; ++i) {
    const ldns_rr* record = ldns_rr_list_rr(answers, i);
    if (static_cast<RecordType>(ldns_rr_get_type(record)) == type &&
        ldns_rr_get_class(record) == LDNS_RR_CLASS_IN && ldns_rr_rd_count(record) >= fields) {
      records.push_back(record);
    }
  }
  return records;
}

// The record is under the question's own spelling of the name, and has no data yet.
ldns_rr* AddRecord(const ldns_rr* question, uint32_t ttl, ldns_pkt* reply) {
  ldns_rr* record = ldns_rr_clone(question);
  ldns_rr_set_question(record, false);
  ldns_rr_set_ttl(record, std::min(ttl, kTtlSeconds));
  ldns_pkt_push_rr(reply, LDNS_SECTION_ANSWER, record);
  return record;
}

ldns_pkt_rcode AddAnswer(const ldns_rr* question, const DnsAnswer& answer, ldns_pkt* reply) {
  if (answer.status == DnsAnswer::Status::kNoSuchName) return LDNS_RCODE_NXDOMAIN;
  if (answer.status == DnsAnswer::Status::kFailed) return LDNS_RCODE_SERVFAIL;
  const ldns_rr_type type = ldns_rr_get_type(question);
  if (answer.address && type == LDNS_RR_TYPE_A) {
    ldns_rr_push_rdf(AddRecord(question, kTtlSeconds, reply),
                     ldns_native2rdf_int32(LDNS_RDF_TYPE_A, answer.address->v4()));
  }
  if (answer.resolved.empty()) return LDNS_RCODE_NOERROR;
  const Packet resolved = ReadPacket(answer.resolved, LDNS_NSCOUNT_OFF);
  if (!resolved) return LDNS_RCODE_SERVFAIL;
  for (const ldns_rr* found : RecordsIn(resolved.get(), static_cast<RecordType>(type))) {
    ldns_rr* record = AddRecord(question, ldns_rr_ttl(found), reply);
    for (size_t i = 0; i < ldns_rr_rd_count(found); ++i)
      ldns_rr_push_rdf(record, ldns_rdf_clone(ldns_rr_rdf(found, i)));
  }
  return LDNS_RCODE_NOERROR;
}

// Null unless it is an ordinary query with one question.
const ldns_rr* QuestionOf(const ldns_pkt* query) {
  const ldns_rr_list* questions = ldns_pkt_question(query);
  return ldns_pkt_get_opcode(query) == LDNS_PACKET_QUERY && ldns_rr_list_rr_count(questions) == 1
             ? ldns_rr_list_rr(questions, 0)
             : nullptr;
}

Packet EmptyReply(const ldns_pkt* query) {
  Packet reply(ldns_pkt_new(), ldns_pkt_free);
  ldns_pkt_set_id(reply.get(), ldns_pkt_id(query));
  ldns_pkt_set_opcode(reply.get(), ldns_pkt_get_opcode(query));
  ldns_pkt_set_rd(reply.get(), ldns_pkt_rd(query));
  ldns_pkt_set_qr(reply.get(), true);
  ldns_pkt_set_ra(reply.get(), true);
  if (const ldns_rr* question = QuestionOf(query))
    ldns_pkt_push_rr(reply.get(), LDNS_SECTION_QUESTION, ldns_rr_clone(question));
  return reply;
}

}  // namespace

std::optional<DnsQuery> DnsQuery::Parse(std::string_view message) {
  if (message.size() > kLargestQuery) return std::nullopt;
  DnsQuery query;
  query.packet_ = ReadPacket(std::string(message), LDNS_ANCOUNT_OFF);
  if (!query.packet_ || ldns_pkt_qr(query.packet_.get())) return std::nullopt;
  const ldns_rr* question = QuestionOf(query.packet_.get());
  if (question != nullptr && ldns_rr_get_class(question) == LDNS_RR_CLASS_IN) {
    query.name_ = HostName(ldns_rr_owner(question));
    query.type_ = static_cast<RecordType>(ldns_rr_get_type(question));
  }
  return query;
}

std::string DnsQuery::Reply(const DnsAnswer& answer, size_t limit) const {
  const ldns_rr* question = QuestionOf(packet_.get());
  Packet reply = EmptyReply(packet_.get());
  ldns_pkt_rcode code = LDNS_RCODE_NOTIMPL;
  if (question == nullptr) {
    if (ldns_pkt_get_opcode(packet_.get()) == LDNS_PACKET_QUERY) code = LDNS_RCODE_FORMERR;
  } else if (ldns_rr_get_class(question) == LDNS_RR_CLASS_IN) {
    code = name_.empty() ? LDNS_RCODE_NXDOMAIN : AddAnswer(question, answer, reply.get());
  }
  ldns_pkt_set_rcode(reply.get(), code);
  if (std::string whole = WritePacket(reply.get()); whole.size() <= limit) return whole;
  reply = EmptyReply(packet_.get());
  ldns_pkt_set_tc(reply.get(), true);
  return WritePacket(reply.get());
}

std::vector<std::string> ServiceTargets(std::string_view resolved) {
  std::vector<std::string> targets;
  const Packet packet = ReadPacket(std::string(resolved), LDNS_NSCOUNT_OFF);
  if (!packet) return targets;
  for (const ldns_rr* record : RecordsIn(packet.get(), RecordType::kSrv)) {
    if (std::string name = HostName(ldns_rr_rdf(record, 3)); !name.empty())
      targets.push_back(std::move(name));
  }
  return targets;
}

}  // namespace space::gateway
