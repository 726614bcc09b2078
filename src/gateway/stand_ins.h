// The addresses that a guest is given for names. One grants nothing: it only tells the gateway
// which name a connection is for, when its protocol does not.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "policy/address.h"

namespace space::gateway {

class StandIns {
 public:
  // A name gets the same from any gateway, unless another name took that first.
  policy::Address For(const std::string& name);
  // Empty if it was never given out, or is among the oldest of more than 8,192.
  std::string NameOf(policy::Address address) const;

 private:
  std::map<uint32_t, std::string> names_;
  std::deque<uint32_t> oldest_first_;
};

}  // namespace space::gateway
