#include "api/native/attachment.h"

#include "api/errors/native.h"
#include "api/native/requests.h"
#include "guest_io/process_io.h"

namespace space::api::native {
namespace {

constexpr size_t kMaxQueuedBytes = kMiB;
constexpr size_t kMaxQueuedFrames = 1024;

}  // namespace

Task<> Attachment::Run(std::shared_ptr<FrameSource> source) {
  TaskGroup helpers(co_await asio::this_coro::executor);
  for (bool first = true; !finished_; first = false) {
    Result<std::vector<Frame>> frames = co_await source->Next();
    co_await Send(frames ? std::move(*frames) : FailureFrames(frames.error()));
    if (!frames || source->ended()) break;
    // Only now, so that "attached" is the first frame.
    if (first) {
      helpers.Spawn(ReadClient());
      helpers.Spawn(FeedInput());
    }
  }
  co_await Finish();
  co_await helpers.Join();
}

Task<> Attachment::Finish() {
  finished_ = true;
  changed_.NotifyAll();
  co_await socket_->Close();
}

Task<> Attachment::Send(std::vector<Frame> frames) {
  for (Frame& frame : frames) {
    if (finished_) break;
    finished_ = frame.type == "closed";
    if (!co_await socket_->Write(std::move(frame.json))) finished_ = true;
  }
}

// A frame that fails gets an error, and the stream goes on.
Task<> Attachment::Acknowledge(std::string_view type, int64_t sequence, Result<> outcome) {
  co_await Send(
      {outcome ? MakeFrame(type, {{"seq", sequence}})
               : MakeFrame("error", StreamError(outcome.error().With("seq", StrCat(sequence))))});
}

Task<> Attachment::ReadClient() {
  while (!finished_) {
    const Result<std::string> message = co_await socket_->Read(kNever);
    if (!message) break;
    Result<json::object> frame = ParseJsonObject(*message);
    const Result<> obeyed = frame ? co_await Obey(std::move(*frame)) : frame.error();
    if (!obeyed) co_await Send(FailureFrames(obeyed.error()));
  }
  co_await Finish();
}

// Fails only for a frame that makes no sense.
Async<> Attachment::Obey(json::object frame) {
  ObjectReader fields(frame);
  const std::string type = fields.Text(fields.Need("type"), 64).value_or("");
  const int64_t sequence = fields.Int("seq", 0, INT64_MAX).value_or(0);
  if (type == "input") {
    std::optional<std::string> data = fields.Base64(fields.Need("data_base64"), kMaxQueuedBytes);
    CO_TRY(fields.Finish());
    co_await Enqueue({sequence, std::move(data)});
  } else if (type == "close_stdin") {
    co_await Enqueue({sequence, std::nullopt});
  } else if (type == "signal") {
    const auto signal = static_cast<int32_t>(fields.Int(fields.Need("signal"), 1, 64).value_or(0));
    CO_TRY(fields.Finish());
    co_await Acknowledge("control_accepted", sequence,
                         co_await guest_io::SignalProcess(guest_, session_, signal));
  } else if (type == "resize") {
    const guest_io::TerminalSize size = ReadTerminalSize(fields);
    CO_TRY(fields.Finish());
    const Result<> resized = co_await guest_io::ResizeTerminal(guest_, session_, size);
    if (!resized || fields.Has("seq")) co_await Acknowledge("control_accepted", sequence, resized);
  } else if (type == "heartbeat") {
    co_await Acknowledge("control_accepted", sequence, Ok());
  } else if (type == "close") {
    co_await Send({ClosedFrame("client_closed")});
  } else if (type != "attach") {  // Some clients send their token both ways.
    co_return MakeError(ErrorKind::kInvalid, Quote(type), " is not a type of frame");
  }
  co_return Ok();
}

Task<> Attachment::Enqueue(Input input) {
  while (!finished_ && (input_bytes_ >= kMaxQueuedBytes || inputs_.size() >= kMaxQueuedFrames)) {
    // The client is not being read, so only a write can show that it has gone.
    if (!co_await changed_.Wait(After(5s)) && !co_await socket_->Ping()) finished_ = true;
  }
  input_bytes_ += input.data ? input.data->size() : 0;
  inputs_.push_back(std::move(input));
  changed_.NotifyAll();
}

// What a client sent before it left is still delivered, if the process takes it.
Task<> Attachment::FeedInput() {
  while (!finished_ || !inputs_.empty()) {
    if (inputs_.empty()) {
      co_await changed_.Wait(kNever);
      continue;
    }
    Input input = std::move(inputs_.front());
    inputs_.pop_front();
    if (!input.data) {
      co_await Acknowledge("control_accepted", input.sequence,
                           co_await guest_io::CloseInput(guest_, session_));
      continue;
    }
    const size_t size = input.data->size();
    const Result<> written = co_await guest_io::WriteInput(guest_, session_, std::move(*input.data),
                                                           [this] { return !finished_; });
    input_bytes_ -= size;
    changed_.NotifyAll();
    if (!written && finished_) break;
    co_await Acknowledge("input_accepted", input.sequence, written);
  }
}

}  // namespace space::api::native
