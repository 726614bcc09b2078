// Groups for a user who cannot make cgroups: a file for each jail names its process. No limit on
// CPU, memory or threads is enforced.
#pragma once

#include <string>

#include "launcher/groups.h"

namespace space::launcher {

class PidFiles final : public Groups {
 public:
  explicit PidFiles(std::string directory) : directory_(std::move(directory)) {}

  Result<> Create(const JailId& id, const Limits& limits) const override;
  Result<> SetBackground(const JailId& /*id*/, bool /*background*/) const override { return Ok(); }
  Result<> Join(const JailId& id) const override;
  Result<bool> Remove(const JailId& id) const override;
  void RemoveParentIfEmpty() const override;

  std::vector<JailId> List() const override;
  std::vector<int> Processes(const JailId& id) const override;
  bool RanOutOfMemory(const JailId& /*id*/) const override { return false; }
  Result<Usage> ReadUsage(const JailId& id) const override;

 private:
  std::string directory_;
};

}  // namespace space::launcher
