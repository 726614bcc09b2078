// Names a jailed process: "vm_UUID" is a VMM, "gw_UUID" the gateway of that VM, and "dialer" the
// host's one dialer. Every JailId is safe to use in a path.
#pragma once

#include "base/id.h"

namespace space::launcher {

enum class Role : uint8_t { kVmm, kGateway, kDialer };

struct JailId {
  Role role = Role::kVmm;
  VmId vm;  // Empty for the dialer.

  static std::optional<JailId> Parse(std::string_view text) {
    if (text == "dialer") return JailId{Role::kDialer};
    const bool gateway = text.starts_with("gw_");
    const std::optional<VmId> vm = gateway ? VmId::FromUuid(text.substr(3)) : VmId::Parse(text);
    if (!vm) return std::nullopt;
    return JailId{gateway ? Role::kGateway : Role::kVmm, *vm};
  }

  std::string str() const {
    if (role == Role::kDialer) return "dialer";
    return role == Role::kVmm ? vm.str() : std::string("gw_").append(vm.uuid());
  }
  // For messages.
  std::string_view noun() const {
    return role == Role::kVmm ? "VMM" : role == Role::kGateway ? "gateway" : "dialer";
  }
  auto operator<=>(const JailId&) const = default;
};

}  // namespace space::launcher
