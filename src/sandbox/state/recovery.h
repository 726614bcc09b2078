// What a sandbox's record says after it has lost something, and when it is not booted again.
#pragma once

#include <deque>

#include "model/records.h"
#include "runtime/ending.h"

namespace space::sandbox {

Loss LossOf(runtime::Ending::Cause cause);

// `how`, cut short if it is long.
std::string ClauseOf(std::string_view how);

// Adds to what its next user is told.
void AddNotice(std::string_view notice, Sandbox* sandbox);

// It has just been suspended for its state_reason, although its commands were busy.
void NoteFrozenAtWork(Sandbox* sandbox);

// In these, `how` is a clause such as "the host restarted", and the time is `sandbox->updated_at`.
// It has lost its memory, and has its own disk.
void NoteLostProcesses(Loss reason, std::string_view how, Sandbox* sandbox);
// It has lost its disk too, and has only its last snapshot, if it has one.
void NoteLostDisk(Loss reason, std::string_view how, Sandbox* sandbox);

// Such as "auto-20261225T120000Z".
inline std::string NameWithTime(std::string_view prefix, Timestamp time) {
  return StrCat(prefix, CompactTime(time));
}
// Of the checkpoint that a lost disk becomes if its worker comes back.
inline std::string SalvageName(Timestamp lost_at) { return NameWithTime("recovered-", lost_at); }

// The times at which one sandbox's guests have lately ended by themselves.
class EndingHistory {
 public:
  // Why it is to stay stopped after this ending. Empty if it is to boot again.
  std::string Add(const runtime::Ending& ending, Deadline now);

 private:
  std::deque<Deadline> crashes_;
  std::deque<Deadline> reboots_;
};

}  // namespace space::sandbox
