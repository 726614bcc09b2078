// Notes for the log on a placeholder that leaves as it is, with what to do about it. This is pure.
#pragma once

#include "gateway/secrets/keyring.h"

namespace space::gateway {

// For a request that has none of its sandbox's placeholders. It may have one that was copied there.
std::string NoteOnStrayPlaceholder(const Head& request);

class Unswapped {
 public:
  // `secured` is false for a request that gets no secret at all. `uses` are those that it does get.
  Unswapped(const Keyring& keyring, const std::string& host, uint16_t port, bool secured,
            const std::vector<SecretUse>& uses)
      : keyring_(keyring), host_(host), port_(port), secured_(secured), uses_(uses) {}

  // Empty if there is nothing to say. Pass only what the guest sent, as a note quotes parts of it.
  std::string InHead(const Head& request) const;
  std::string InBody(std::string_view piece) const;

 private:
  std::string Explain(const policy::Placeholder& placeholder, const Spot& spot) const;

  const Keyring& keyring_;
  const std::string& host_;
  uint16_t port_;
  bool secured_;
  const std::vector<SecretUse>& uses_;
};

}  // namespace space::gateway
