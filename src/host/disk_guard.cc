#include "host/disk_guard.h"

#include "base/log.h"

namespace space::host {
namespace {

// So that guests which are released get something done before they are held again.
constexpr uint64_t kBytesToCarryOn = 32 * kMiB;
// Keep measures again before the fastest writer could have used up the spare bytes.
constexpr uint64_t kFastestBytesPerMilli = 4 * kMiB;
constexpr Duration kShortestLook = 10ms;
constexpr Duration kLongestLook = 250ms;

// The free bytes below which guests are held: what they can write before they have all stopped.
uint64_t Margin(size_t vms) { return std::min(32 * kMiB + vms * 16 * kMiB, kGiB); }

Task<> Starve(std::shared_ptr<LiveVm> live, bool starved) { co_await live->SetStarved(starved); }
Task<> FreeDiskOf(std::shared_ptr<LiveVm> live) { co_await live->FreeDisk(); }
Task<> FreeOldBlocksOf(std::shared_ptr<LiveVm> live) {
  co_await live->vm().disk_changes().FreeSpace();
}

}  // namespace

bool DiskGuard::IsFull() {
  const uint64_t free = jails_->FreeBytes();
  const uint64_t needed = Margin(vms_->size()) + (full_ ? kBytesToCarryOn : 0);
  jails_->SetMargin(Margin(vms_->size()) + kBytesToCarryOn);
  spare_bytes_ = free - std::min(free, needed);
  if (full_ == (free < needed)) return full_;
  full_ = !full_;
  if (full_) {
    LogWarning(runtime::kHostDiskIsFull, ": holding all guests until it has ",
               (needed + kBytesToCarryOn) / kMiB, " MiB free");
  } else {
    LogInfo("the host's disk has room again, and guests carry on");
  }
  Enforce();
  return full_;
}

void DiskGuard::Enforce() {
  for (const auto& [id, live] : *vms_) {
    if (full_ && live->vm().disk_changes().holds_space()) tasks_.Spawn(FreeOldBlocksOf(live));
    if (full_ && live->starved() && live->condemned) tasks_.Spawn(FreeDiskOf(live));
    // A paused VM cannot write, and on Firecracker a release would let it run.
    if (live->starved() != full_ && (!full_ || !live->paused())) tasks_.Spawn(Starve(live, full_));
  }
}

Task<> DiskGuard::Keep() {
  for (;;) {
    if (IsFull()) Enforce();  // Also holds the VMs that have started since.
    const Duration safe = Duration(spare_bytes_ / kFastestBytesPerMilli);
    co_await Sleep(full_ || vms_->empty() ? kLongestLook
                                          : std::clamp(safe, kShortestLook, kLongestLook));
  }
}

}  // namespace space::host
