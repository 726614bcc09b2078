// Groups for a user who cannot make cgroups: a file for each VM names its process. No limit on CPU,
// memory or threads is enforced.
#pragma once

#include <string>

#include "launcher/groups.h"

namespace space::launcher {

class PidFiles final : public Groups {
 public:
  explicit PidFiles(std::string directory) : directory_(std::move(directory)) {}

  Result<> Create(const VmId& vm, const Limits& limits) const override;
  Result<> SetBackground(const VmId& /*vm*/, bool /*background*/) const override { return Ok(); }
  Result<> Join(const VmId& vm) const override;
  Result<bool> Remove(const VmId& vm) const override;
  void RemoveParentIfEmpty() const override;

  std::vector<VmId> List() const override;
  std::vector<int> Processes(const VmId& vm) const override;
  bool RanOutOfMemory(const VmId& /*vm*/) const override { return false; }
  Result<Usage> ReadUsage(const VmId& vm) const override;

 private:
  std::string directory_;
};

}  // namespace space::launcher
