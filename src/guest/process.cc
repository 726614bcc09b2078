#include "guest/process.h"

#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "wire/transfer_messages.h"

namespace space::guest {
namespace {

constexpr uint64_t kKeptBytes = 16 * kMiB;
// How far a process may run ahead of its reader. It is below kKeptBytes, so that a reader can also
// fetch again what was lost in transit.
constexpr uint64_t kReaderWindow = 4 * kMiB;
// How long a client has to attach, or to come back, before output that it lacks may be dropped.
constexpr Duration kAttachGrace = 3s;
// A process that is stuck in the kernel survives SIGKILL. After this, the command ends anyway.
constexpr Duration kKillTimeout = 10s;

}  // namespace

Process::Process(ProcessContext* context, wire::ProcessInfo info, std::vector<std::string> env,
                 Child child, CommandGroup group, Duration timeout)
    : context_(context),
      info_(std::move(info)),
      env_(std::move(env)),
      group_(std::move(group)),
      in_(std::move(child.in)),
      writers_(context->loop),
      sources_{{{std::move(child.out)}, {std::move(child.err)}}},
      log_(&context->output_memory),
      waiting_readers_(context->loop) {
  if (in_) {
    in_watch_ = context_->loop->Watch(in_.get(), EPOLLOUT | EPOLLET, [this] { writers_.Wake(); });
  }
  if (timeout > 0ms) {
    timer_ = context_->loop->After(timeout, [this] {
      timed_out_ = true;
      std::ignore = Signal(SIGKILL);
    });
  }
  HoldForNextReader(0);
  Regulate();
}

void Process::ReadOutput(const wire::ReadOutput& request, Respond<wire::Output> respond) {
  const uint64_t after = request.after;
  if (after > log_.last()) {
    respond(MakeError(ErrorKind::kInvalid, "the process has no output event ", after));
    return;
  }
  NoteDelivered(request.delivered);
  readers_[request.reader] = after;
  next_reader_after_.reset();
  next_reader_timer_.reset();
  Regulate();
  waiting_readers_.Add(Duration(request.wait_ms), [this, after, reader = request.reader,
                                                   respond = std::move(respond)](bool last) {
    if (after == log_.last() && !info_.exit && !last) return false;
    wire::Output output = log_.Read(after);
    output.pid = info_.pid;
    output.latest = log_.last();
    if (output.first + output.chunks.size() > log_.last()) output.exit = info_.exit;
    output.detached = output.exit.has_value();
    if (output.detached) readers_.erase(reader);
    while (IsHostsOwn() && DropOldOutput()) {
    }
    respond(std::move(output));
    return true;
  });
}

void Process::NoteDelivered(uint64_t chunk) {
  delivered_ = std::clamp(chunk, delivered_, log_.last());
}

void Process::DetachReader(uint64_t reader) {
  const auto found = readers_.find(reader);
  if (found == readers_.end()) return;
  if (readers_.size() == 1 && !info_.exit) HoldForNextReader(found->second);
  readers_.erase(found);
  Regulate();
}

void Process::ForgetCalls() {
  waiting_readers_.Clear();
  writers_.Clear();
  if (IsHostsOwn()) CloseInput();
  DetachReaders();
}

void Process::DetachReaders() {
  while (!readers_.empty()) DetachReader(readers_.begin()->first);
}

bool Process::IsHostsOwn() const { return info_.id.starts_with(wire::kOwnProcessPrefix); }

std::optional<uint64_t> Process::HeldAfter() const {
  std::optional<uint64_t> held = next_reader_after_;
  for (const auto& [reader, after] : readers_) held = std::min(held.value_or(after), after);
  return held;
}

void Process::HoldForNextReader(uint64_t after) {
  next_reader_after_ = after;
  next_reader_timer_ = context_->loop->After(kAttachGrace, [this] {
    next_reader_after_.reset();
    Regulate();
  });
}

bool Process::DropOldOutput() {
  if (log_.empty() || log_.first() > HeldAfter().value_or(log_.last())) return false;
  log_.DropFirst();
  return true;
}

// Drops output that need not be kept, and stops reading from the process while too much is unread.
void Process::Regulate() {
  while (log_.BytesAfter(log_.first()) >= kKeptBytes && DropOldOutput()) {
  }
  const bool within_budget = context_->make_room();
  const uint64_t unread = log_.BytesAfter(HeldAfter().value_or(log_.last()));
  const uint64_t window = readers_.empty() ? kKeptBytes : kReaderWindow;
  const bool flowing = info_.exit || unread == 0 || (within_budget && unread < window);
  for (size_t i = 0; i < sources_.size(); ++i) {
    Source& source = sources_[i];
    if (!flowing) {
      source.watch.reset();
    } else if (source.fd && !source.watch) {
      source.watch = context_->loop->Watch(source.fd.get(), EPOLLIN, [this, i] {
        ReadFrom(i);
        waiting_readers_.Wake();
        Regulate();
      });
    }
  }
}

size_t Process::ReadFrom(size_t source) {
  static std::array<char, wire::kChunkBytes> buffer;
  Source& from = sources_[source];
  if (!from.fd) return 0;
  // A transfer has a large pipe, so one read can fill a whole reply.
  const size_t limit = IsHostsOwn() ? buffer.size() : OutputLog::kMaxChunkBytes;
  const ssize_t count = read(from.fd.get(), buffer.data(), limit);
  if (count < 0 && errno == EAGAIN) return 0;
  if (count <= 0) {  // A terminal ends with EIO.
    from.watch.reset();
    from.fd.Reset();
    return 0;
  }
  if (!info_.exit) {
    log_.Append(static_cast<wire::OutputStream>(source), std::string_view(buffer.data(), count));
  }
  return count;
}

std::optional<Result<wire::InputAccepted>> Process::TryWrite(std::string_view data) {
  const ssize_t count = in_ ? write(in_.get(), data.data(), data.size()) : -1;
  if (count >= 0) return wire::InputAccepted{static_cast<uint32_t>(count)};
  if (in_ && errno == EAGAIN) return std::nullopt;
  return MakeError(ErrorKind::kConflict, "the process's stdin is closed");
}

void Process::WriteInput(wire::WriteInput request, Respond<wire::InputAccepted> respond) {
  writers_.Add(Duration(request.wait_ms),
               [this, data = std::move(request.data), respond = std::move(respond)](bool last) {
                 auto outcome = TryWrite(data);
                 if (!outcome && !last) return false;
                 respond(outcome.value_or(wire::InputAccepted{0}));
                 return true;
               });
}

void Process::CloseInput() {
  if (info_.terminal && !info_.exit) {
    TryWrite("\x04");  // A terminal stays open; this is its end-of-file key.
    return;
  }
  in_watch_.reset();
  in_.Reset();
  writers_.Finish();
}

Result<> Process::Resize(wire::TerminalSize size) {
  if (!info_.terminal || !in_)
    return MakeError(ErrorKind::kConflict, "the process has no terminal");
  return SetTerminalSize(in_.get(), size);
}

Result<> Process::Signal(int signal) {
  if (signal == SIGKILL) {
    if (group_) group_->KillAll();
    // Root can leave its cgroup.
    if (!wait_status_) kill(-info_.pid, SIGKILL);
    return Ok();
  }
  if (wait_status_) return MakeError(ErrorKind::kConflict, "the process has ended");
  return CheckSystem(kill(-info_.pid, signal), "sending signal ", signal);
}

void Process::OnExit(int wait_status) {
  wait_status_ = wait_status;
  timer_.reset();
  Settle();
  if (!group_) return;
  group_watch_ = context_->loop->Watch(group_->events(), EPOLLPRI, [this] { Settle(); });
  if (!info_.exit) timer_ = context_->loop->After(kKillTimeout, [this] { End(); });
}

// A killed command ends only when all of it is gone, so that its ports and files are free by then.
void Process::Settle() {
  if (!group_) return;
  if (!info_.exit && !group_->killed()) End();
  if (!group_->IsEmpty()) return;
  if (!info_.exit) End();
  group_watch_.reset();
  context_->groups.Release(std::move(*group_));
  group_.reset();
}

void Process::End() {
  // What the process wrote is in its pipes by now. A descendant may keep them full for ever, so
  // reading stops at the most that a pipe can hold.
  constexpr size_t kLargestPipe = kMiB;
  for (size_t source = 0; source < sources_.size(); ++source) {
    for (size_t drained = 0, count = 1; count > 0 && drained < kLargestPipe; drained += count) {
      count = ReadFrom(source);
    }
  }
  const int status = wait_status_.value_or(0);
  wire::Exit exit{.code = WEXITSTATUS(status),
                  .out_of_memory = group_ && group_->RanOutOfMemory(),
                  .time_micros = ToMicros(Now())};
  if (WIFSIGNALED(status)) {
    exit.status = timed_out_ ? wire::ExitStatus::kTimedOut : wire::ExitStatus::kSignaled;
    exit.signal = WTERMSIG(status);
    exit.code = 128 + exit.signal;
  }
  info_.exit = exit;
  timer_.reset();
  waiting_readers_.Wake();
  CloseInput();
  Regulate();
}

}  // namespace space::guest
