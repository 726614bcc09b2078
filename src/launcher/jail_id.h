// Names a jailed process: "vm_UUID" is a VMM, "gw_UUID" the gateway of that VM, "dk_UUID" its disk
// server, and "dialer" the host's one dialer. Every JailId is safe to use in a path.
#pragma once

#include <array>

#include "base/id.h"

namespace space::launcher {

enum class Role : uint8_t { kVmm, kGateway, kDialer, kDisk };

struct JailId {
  Role role = Role::kVmm;
  VmId vm;  // Empty for the dialer.

  static std::optional<JailId> Parse(std::string_view text) {
    if (text == "dialer") return JailId{Role::kDialer};
    const Role role = text.starts_with("gw_")   ? Role::kGateway
                      : text.starts_with("dk_") ? Role::kDisk
                                                : Role::kVmm;
    const auto vm = role == Role::kVmm ? VmId::Parse(text) : VmId::FromUuid(text.substr(3));
    if (!vm) return std::nullopt;
    return JailId{role, *vm};
  }

  std::string str() const {
    if (role == Role::kDialer) return "dialer";
    if (role == Role::kVmm) return vm.str();
    return std::string(role == Role::kGateway ? "gw_" : "dk_").append(vm.uuid());
  }
  // For messages.
  std::string_view noun() const {
    constexpr std::array kNouns = {"VMM", "gateway", "dialer", "disk server"};
    return kNouns.at(static_cast<size_t>(role));
  }
  auto operator<=>(const JailId&) const = default;
};

}  // namespace space::launcher
