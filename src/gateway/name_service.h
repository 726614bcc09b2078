// Answers a guest's DNS queries. Addresses are made up here. Only SRV, TXT and MX records are
// looked up, by the dialer, and only for allowed names.
#pragma once

#include "gateway/dns.h"
#include "gateway/quota.h"
#include "gateway/stand_ins.h"
#include "io/task.h"

namespace space::gateway {

class Gateway;

class NameService {
 public:
  explicit NameService(Gateway* gateway) : gateway_(gateway) {}

  // Call it after each change of policy.
  void Configure();
  // The reply, in at most `limit` bytes. Empty if `message` is not a query.
  Task<std::string> Answer(std::string message, size_t limit);

  // Nothing if `address` is a real one. Empty if it is a stand-in for no known name.
  std::optional<std::string> NameAt(policy::Address address) const;

 private:
  DnsAnswer MakeUp(const std::string& name);
  Task<DnsAnswer> LookUp(std::string name, policy::RecordType type);
  bool IsClaimed(policy::Address address) const;

  Gateway* gateway_;
  StandIns stand_ins_;
  // The allowed ranges that reach into kPublicStandIns. Addresses in them are real.
  std::vector<policy::Range> claimed_;
  // For each host that a web site's SRV record has named, that site.
  std::map<std::string, std::string> mirrors_;
  Quota lookups_{16};
};

}  // namespace space::gateway
