// The tightest policy that allows what a log shows.
#pragma once

#include <map>
#include <set>

#include "policy/document.h"
#include "policy/log_entry.h"

namespace space::policy {

class Suggestion {
 public:
  // Ignores what no policy could allow.
  void Add(const Decision& decision);
  // At most kMaxDestinations rules.
  Document Build() const;

 private:
  struct Use {
    bool unread = false;  // Some traffic was not HTTP that the gateway could read.
    bool needs_exemption = false;
    std::set<std::string> methods;
    std::optional<std::string> common_path;
  };

  std::map<std::string, std::map<uint16_t, Use>> uses_;  // A name that was only looked up has none.
  std::set<std::string> lookups_;                        // Those that need a rule.
};

}  // namespace space::policy
