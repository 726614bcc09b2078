#include "gateway/stand_ins.h"

#include <boost/crc.hpp>

#include "policy/reserved.h"

namespace space::gateway {
namespace {

constexpr uint32_t kTwinDistance = policy::kStandIns.base.low - policy::kPublicStandIns.base.low;

}  // namespace

policy::Address PublicTwinOf(policy::Address stand_in) {
  return policy::Address::FromV4(stand_in.v4() - kTwinDistance);
}

policy::Address StandIns::For(const std::string& name) {
  constexpr size_t kKept = 8192;
  constexpr uint32_t kCount = 1U << (128 - policy::kStandIns.bits);
  boost::crc_32_type hash;
  hash.process_bytes(name.data(), name.size());
  for (uint32_t slot = hash.checksum();; ++slot) {
    const uint32_t number = policy::kStandIns.base.v4() + slot % kCount;
    // Some programs treat x.x.x.0 and x.x.x.255 as network and broadcast addresses.
    if (number % 256 == 0 || number % 256 == 255) continue;
    const auto [entry, added] = names_.try_emplace(number, name);
    if (entry->second != name) continue;
    if (added) oldest_first_.push_back(number);
    if (oldest_first_.size() > kKept) {
      names_.erase(oldest_first_.front());
      oldest_first_.pop_front();
    }
    return policy::Address::FromV4(number);
  }
}

std::string StandIns::NameOf(policy::Address address) const {
  const bool is_twin = policy::kPublicStandIns.Contains(address);
  const auto found = names_.find(address.v4() + (is_twin ? kTwinDistance : 0));
  return found == names_.end() || !address.is_v4() ? "" : found->second;
}

}  // namespace space::gateway
