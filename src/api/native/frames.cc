#include "api/native/frames.h"

#include "api/errors/native.h"
#include "base/crypto.h"

namespace space::api::native {
namespace {

Frame Attached(std::string_view session) {
  return MakeFrame(
      "attached", {{"session_id", session}, {"route_generation", 1}, {"current_node_id", "local"}});
}

// An event's id is its number in the guest, plus a multiple of the sandbox's epoch.
struct Cursor {
  static constexpr int64_t kEpochsInAnId = 4096;  // An id stays exact in JavaScript.

  Cursor(int64_t epoch, uint64_t last_id)
      : base(epoch % kEpochsInAnId * guest_io::kEventsPerEpoch),
        restarted(last_id != 0 && last_id - last_id % guest_io::kEventsPerEpoch != base),
        after(restarted ? 0 : last_id % guest_io::kEventsPerEpoch) {}

  void NoteRestart(std::string_view reason, std::vector<Frame>* frames) const {
    if (restarted)
      frames->emplace_back(MakeFrame("resync_required", {{"reason", reason}})).id = base;
  }

  uint64_t base;
  bool restarted;  // The client's last id is of another history.
  uint64_t after;
};

// Events up to and including `last_lost` are gone.
Frame Gap(uint64_t last_lost) {
  Frame frame = MakeFrame("resync_required", {{"reason", "cursor_out_of_window"}});
  frame.id = last_lost;
  return frame;
}

// Built by hand, because this is the one frame that carries gigabytes.
Frame OutputFrame(const guest_io::OutputChunk& chunk, uint64_t number) {
  const std::string type = chunk.stream == guest_io::OutputStream::kStderr ? "stderr" : "stdout";
  return {type,
          StrCat(R"({"type":")", type, R"(","seq":)", number, R"(,"data_base64":")",
                 ToBase64(chunk.data), R"("})"),
          number};
}

class ProcessSource final : public FrameSource {
 public:
  ProcessSource(guest_io::Guest guest, std::string session, std::string id, uint64_t after,
                bool follow, int32_t pid)
      : cursor_(guest.epoch(), after),
        reader_(std::move(guest), id, cursor_.after),
        session_(std::move(session)),
        id_(std::move(id)),
        follow_(follow),
        known_pid_(follow && after == 0 ? pid : 0) {}

  Async<std::vector<Frame>> Next() override {
    if (!started_ && known_pid_ != 0) co_return Start(known_pid_);
    const uint64_t expected = reader_.position() + 1;
    CO_TRY_ASSIGN(const guest_io::Output output, co_await reader_.Next(started_ && follow_));
    std::vector<Frame> frames;
    if (!started_) {
      latest_at_start_ = output.latest;
      frames = Start(output.pid);
    }
    if (output.first != expected) {
      truncated_ = true;
      frames.push_back(Gap(cursor_.base + output.first - 1));
    }
    uint64_t number = cursor_.base + output.first;
    for (const guest_io::OutputChunk& chunk : output.chunks)
      frames.push_back(OutputFrame(chunk, number++));
    if (output.exit) frames.push_back(Exited(*output.exit));
    ended_ = output.exit ||
             (!follow_ && (output.chunks.empty() || reader_.position() >= latest_at_start_));
    if (ended_) frames.push_back(ClosedFrame("backend_closed"));
    co_return frames;
  }

 private:
  std::vector<Frame> Start(int32_t pid) {
    started_ = true;
    std::vector<Frame> frames = {Attached(session_),
                                 MakeFrame("process_started", {{"process_id", id_}, {"pid", pid}})};
    cursor_.NoteRestart("process_stream_reconnected", &frames);
    return frames;
  }

  Frame Exited(const guest_io::Exit& exit) const {
    return MakeFrame("process_exited",
                     {{"process_id", id_},
                      {"exit_code", exit.code},
                      {"status", ExitStatusName(exit.status)},
                      {"signal", exit.signal != 0 ? json::value(exit.signal) : nullptr},
                      {"oom_killed", exit.out_of_memory},
                      {"output_truncated", truncated_}});
  }

  Cursor cursor_;
  guest_io::OutputReader reader_;
  std::string session_;
  std::string id_;
  bool follow_;
  int32_t known_pid_;
  bool started_ = false;
  uint64_t latest_at_start_ = 0;
  bool truncated_ = false;
};

class WatchSource final : public FrameSource {
 public:
  WatchSource(guest_io::Guest guest, std::string id, uint64_t after)
      : guest_(std::move(guest)), id_(std::move(id)), cursor_(guest_.epoch(), after) {}

  Async<std::vector<Frame>> Next() override {
    const bool first_call = !std::exchange(started_, true);
    const Duration wait(first_call ? 0 : guest_io::kPollMillis);
    const auto read = co_await guest_io::ReadFileEvents(guest_, id_, cursor_.after, wait, kNever);
    ended_ = !first_call && !read && read.error().kind == ErrorKind::kNotFound;
    if (ended_) co_return std::vector{ClosedFrame("revoked")};
    if (!read) co_return read.error();
    const guest_io::FileEvents& batch = read->value();

    std::vector<Frame> frames;
    if (first_call) {
      frames.push_back(Attached(id_));
      cursor_.NoteRestart("file_watch_restarted", &frames);
    }
    if (batch.first != cursor_.after + 1) frames.push_back(Gap(cursor_.base + batch.first - 1));
    cursor_.after = batch.first - 1;
    for (const guest_io::FileEvent& event : batch.events) {
      const uint64_t number = cursor_.base + ++cursor_.after;
      frames.push_back(
          MakeFrame("file_event",
                    {{"seq", number}, {"path", event.path}, {"kind", FileEventName(event.kind)}}));
      frames.back().id = number;
    }
    co_return frames;
  }

 private:
  guest_io::Guest guest_;
  std::string id_;
  Cursor cursor_;
  bool started_ = false;
};

}  // namespace

Frame MakeFrame(std::string_view type, json::object fields) {
  json::object frame = {{"type", type}};
  frame.insert(fields.begin(), fields.end());
  return {std::string(type), ToJson(std::move(frame)), std::nullopt};
}

Frame ClosedFrame(std::string_view reason) { return MakeFrame("closed", {{"reason", reason}}); }

std::vector<Frame> FailureFrames(const Error& error) {
  return {MakeFrame("error", StreamError(error)), ClosedFrame("error")};
}

std::string_view ExitStatusName(guest_io::ExitStatus status) {
  return EnumNames<guest_io::ExitStatus, 3>{{"exited", "signaled", "timed_out"}}(status);
}

std::string_view FileEventName(guest_io::FileEventKind kind) {
  return EnumNames<guest_io::FileEventKind, 5>{
      {"created", "modified", "removed", "renamed", "chmod"}}(kind);
}

std::shared_ptr<FrameSource> ProcessFrames(guest_io::Guest guest, std::string session,
                                           std::string process, uint64_t after, bool follow,
                                           int32_t pid) {
  return std::make_shared<ProcessSource>(std::move(guest), std::move(session), std::move(process),
                                         after, follow, pid);
}

std::shared_ptr<FrameSource> WatchFrames(guest_io::Guest guest, std::string id, uint64_t after) {
  return std::make_shared<WatchSource>(std::move(guest), std::move(id), after);
}

}  // namespace space::api::native
