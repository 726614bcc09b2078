// DNS messages. A guest's query is never passed on, nor is a resolver's reply: each is written
// afresh from the little that is read of it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "policy/lookups.h"

struct ldns_struct_pkt;

namespace space::gateway {

// The largest reply over UDP. A client that gets a truncated one asks again over TCP.
inline constexpr size_t kLargestDnsDatagram = 512;
inline constexpr size_t kLargestDnsMessage = UINT16_MAX;

struct DnsAnswer {
  enum class Status : uint8_t { kExists, kNoSuchName, kFailed };

  Status status = Status::kExists;
  std::optional<policy::Address> address;  // For a query of type A.
  // A resolver's reply. Only its answers of the type that was asked for are used.
  std::string resolved;
};

class DnsQuery {
 public:
  // Nothing if `message` is not a query.
  static std::optional<DnsQuery> Parse(std::string_view message);

  // A canonical host name. Empty if the query is for anything else, and any answer is then ignored.
  const std::string& name() const { return name_; }
  // Any number.
  policy::RecordType type() const { return type_; }
  // At most `limit` bytes, or else marked as truncated. Empty if it cannot be written.
  std::string Reply(const DnsAnswer& answer, size_t limit) const;

 private:
  std::shared_ptr<ldns_struct_pkt> packet_;
  std::string name_;
  policy::RecordType type_{};
};

// The host names that the SRV records of a resolver's reply point to.
std::vector<std::string> ServiceTargets(std::string_view resolved);

}  // namespace space::gateway
