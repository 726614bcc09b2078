// The fake addresses that DNS gives a guest for names. A stand-in grants nothing: it only tells the
// gateway which name a connection is for, when the protocol has no SNI or Host.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "policy/address.h"

namespace space::gateway {

class StandIns {
 public:
  // Every gateway gives a name the same address, unless another name took that address first.
  policy::Address For(const std::string& name);
  // Takes such an address, or its public twin. Empty if it was never given out, or was evicted. The
  // newest 8,192 are kept.
  std::string NameOf(policy::Address address) const;

 private:
  std::map<uint32_t, std::string> names_;
  std::deque<uint32_t> oldest_first_;
};

// The address at the same place in policy::kPublicStandIns.
policy::Address PublicTwinOf(policy::Address stand_in);

}  // namespace space::gateway
