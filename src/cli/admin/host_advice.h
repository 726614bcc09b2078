// Settings of a host that make guests on KVM start slowly, or isolate them less well. They follow
// Firecracker's docs/prod-host-setup.md, and hold for QEMU too.
#pragma once

#include <string>
#include <vector>

namespace space::cli {

struct Advice {
  std::string name;
  std::string problem;
  std::string fix;
};

// Only reads, in the proc and sys under `root`. What it cannot read gives no advice.
std::vector<Advice> AdviseOnHost(const std::string& root = "/");

}  // namespace space::cli
