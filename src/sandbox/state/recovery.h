// What a sandbox's record says after a crash, and when its guest is not booted again.
#pragma once

#include <deque>

#include "model/records.h"
#include "runtime/ending.h"

namespace space::sandbox {

Loss LossOf(runtime::Ending::Cause cause);

// `how`, cut short if it is long.
std::string ClauseOf(std::string_view how);

// Adds to the notice that the sandbox's next user gets.
void AddNotice(std::string_view notice, Sandbox* sandbox);

// Call after the sandbox was suspended for its state_reason while its commands were busy.
void NoteFrozenAtWork(Sandbox* sandbox);

// In these two, `how` is a clause such as "the host restarted", and the time is `updated_at`. The
// sandbox has lost its memory, but still has its disk.
void NoteLostProcesses(Loss reason, std::string_view how, Sandbox* sandbox);
// The sandbox has lost its disk too, and has only its last snapshot, if any.
void NoteLostDisk(Loss reason, std::string_view how, Sandbox* sandbox);
// A restart with discard_damaged has put zeros in place of this much of the sandbox's disk.
void NoteDiscarded(uint64_t bytes, Sandbox* sandbox);

// Such as "auto-20261225T120000Z".
inline std::string NameWithTime(std::string_view prefix, Timestamp time) {
  return StrCat(prefix, CompactTime(time));
}
// The name of the checkpoint that a lost disk becomes if its worker comes back.
inline std::string SalvageName(Timestamp lost_at) { return NameWithTime("recovered-", lost_at); }

// Detects a crash loop, from the times at which one sandbox's guest recently ended by itself.
class EndingHistory {
 public:
  // Returns why the sandbox must stay stopped after this ending, or empty if it may boot again.
  std::string Add(const runtime::Ending& ending, Deadline now);

 private:
  std::deque<Deadline> crashes_;
  std::deque<Deadline> reboots_;
};

}  // namespace space::sandbox
