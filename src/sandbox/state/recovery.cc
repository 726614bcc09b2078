#include "sandbox/state/recovery.h"

namespace space::sandbox {
namespace {

constexpr size_t kLongestClause = 300;
constexpr size_t kLongestNotice = 1500;

std::string ToSecond(Timestamp time) { return FormatTimestamp(time).substr(0, 19) + 'Z'; }

std::string Opening(std::string_view how, const Sandbox& sandbox) {
  return StrCat("At ", ToSecond(sandbox.updated_at), ", ", ClauseOf(how), ". ");
}

// A lesser loss must not hide a loss of files that no user has been told of yet.
void NoteRecovery(Recovery recovery, Sandbox* sandbox) {
  const bool hides = sandbox->recovery.files_lost && !sandbox->notice.empty();
  AddNotice(recovery.message, sandbox);
  if (hides && !recovery.files_lost) {
    sandbox->recovery.message = sandbox->notice;
  } else {
    sandbox->recovery = std::move(recovery);
  }
}

}  // namespace

Loss LossOf(runtime::Ending::Cause cause) {
  switch (cause) {
    case runtime::Ending::Cause::kPanicked: return Loss::kGuestPanicked;
    case runtime::Ending::Cause::kRebooted: return Loss::kGuestRebooted;
    case runtime::Ending::Cause::kPoweredOff: return Loss::kGuestPoweredOff;
    case runtime::Ending::Cause::kDiskFailed: return Loss::kDiskFailed;
    case runtime::Ending::Cause::kVmmCrashed: break;
  }
  return Loss::kVmmCrashed;
}

std::string ClauseOf(std::string_view how) {
  return StrCat(ValidUtf8(how.substr(0, kLongestClause)), how.size() > kLongestClause ? "..." : "");
}

// Keeps the oldest notice, because it tells when the sandbox was last as its user left it.
void AddNotice(std::string_view notice, Sandbox* sandbox) {
  std::string& all = sandbox->notice;
  if (all.size() > kLongestNotice) all = ValidUtf8(all.substr(0, kLongestNotice / 2)) + "...";
  all += StrCat(all.empty() ? "" : " ", notice);
}

void NoteFrozenAtWork(Sandbox* sandbox) {
  AddNotice(StrCat(Opening("the sandbox was suspended because " + sandbox->state_reason, *sandbox),
                   "Its commands were still working, and were frozen until it woke."),
            sandbox);
}

void NoteLostProcesses(Loss reason, std::string_view how, Sandbox* sandbox) {
  const std::string_view console =
      reason == Loss::kGuestPanicked ? " `space logs --console` shows the panic." : "";
  NoteRecovery({StrCat(Opening(how, *sandbox),
                       "The sandbox's processes were lost, with any writes that they had not "
                       "flushed. Its other files are intact.",
                       console),
                reason, sandbox->updated_at},
               sandbox);
}

void NoteLostDisk(Loss reason, std::string_view how, Sandbox* sandbox) {
  std::string message = Opening(how, *sandbox);
  message += sandbox->saved_at
                 ? StrCat("The sandbox has returned to its checkpoint of ",
                          ToSecond(*sandbox->saved_at), ", and what it did since is lost.")
                 : "The sandbox had never been saved, so its files are lost.";
  if (reason == Loss::kWorkerLost) {
    message += StrCat(" If that worker comes back, its newer files become the checkpoint ",
                      SalvageName(sandbox->updated_at), '.');
  }
  NoteRecovery({std::move(message), reason, sandbox->updated_at, true}, sandbox);
}

void NoteDiscarded(uint64_t bytes, Sandbox* sandbox) {
  NoteRecovery(
      {StrCat(Opening("a restart discarded the damaged parts of the disk", *sandbox), bytes,
              " bytes were lost, and now read as zeros. Some files may be damaged or missing."),
       Loss::kDiskFailed, sandbox->updated_at, true},
      sandbox);
}

std::string EndingHistory::Add(const runtime::Ending& ending, Deadline now) {
  using enum runtime::Ending::Cause;
  static constexpr Duration kMemory = 10min;
  if (ending.cause == kPoweredOff) return ending.how;
  if (ending.cause == kDiskFailed) return "";  // That was the host's fault.
  // People reboot on purpose, so more reboots than crashes are allowed.
  const bool rebooted = ending.cause == kRebooted;
  std::deque<Deadline>& times = rebooted ? reboots_ : crashes_;
  std::erase_if(times, [now](Deadline time) { return now - time > kMemory; });
  times.push_back(now);
  if (times.size() < (rebooted ? 10 : 3)) return "";
  return StrCat(rebooted ? "it rebooted " : "it crashed ", times.size(), " times in 10 minutes");
}

}  // namespace space::sandbox
