// The reasons of errors that more than one folder sets or acts on. The API shows their codes to
// clients, and workers send them to each other, so a code never changes.
#pragma once

#include "base/result.h"

namespace space::reason {

inline constexpr Reason kSandboxNotRunning{"sandbox_not_running"};
inline constexpr Reason kSessionEnded{"session_ended"};
inline constexpr Reason kPortNotListening{"port_not_listening"};
inline constexpr Reason kGuestUnresponsive{"guest_unresponsive"};
inline constexpr Reason kGuestProtocolError{"guest_protocol_error"};
inline constexpr Reason kHostDiskFull{"host_disk_full"};
inline constexpr Reason kVolumeInUse{"volume_in_use"};
inline constexpr Reason kKeyUnavailable{"key_unavailable"};
inline constexpr Reason kQuotaExceeded{"quota_exceeded"};
inline constexpr Reason kSnapshotDamaged{"snapshot_damaged"};
// The snapshot's memory was saved by a VMM or CPU that this host does not match.
inline constexpr Reason kMemoryIncompatible{"memory_incompatible"};
// The snapshot is of a stopped sandbox, and so has only a disk.
inline constexpr Reason kNoMemory{"no_memory"};

}  // namespace space::reason
