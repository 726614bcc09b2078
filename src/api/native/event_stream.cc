#include "api/native/event_stream.h"

namespace space::api::native {
namespace {

std::string Format(const std::vector<Frame>& frames) {
  // A comment, which keeps proxies from giving up and finds out that a client has gone.
  if (frames.empty()) return ":\n\n";
  std::string text;
  for (const Frame& frame : frames) {
    if (frame.id) text += StrCat("id: ", *frame.id, '\n');
    text += StrCat("event: ", frame.type, "\ndata: ");
    text += frame.json;
    text += "\n\n";
  }
  return text;
}

Async<> Send(http::Exchange* exchange, int status, std::shared_ptr<FrameSource> source,
             std::vector<Frame> frames) {
  Result<std::vector<Frame>> next = co_await source->Next();
  if (!next && frames.empty()) co_return next.error();
  exchange->AddHeader("Cache-Control", "no-cache");
  exchange->AddHeader("X-Accel-Buffering", "no");
  for (std::string text = frames.empty() ? "" : Format(frames);; text.clear()) {
    text += next ? Format(*next) : Format(FailureFrames(next.error()));
    if (!exchange->responded()) {
      CO_TRY(co_await exchange->Begin(status, "text/event-stream", std::nullopt, text));
      text.clear();
    }
    if (!next || source->ended()) co_return co_await exchange->End(text);
    CO_TRY(co_await exchange->Write(text));
    next = co_await source->Next();
  }
}

}  // namespace

bool WantsEvents(const Call& call) {
  return call.exchange->Header("Accept").value_or("").find("text/event-stream") !=
         std::string::npos;
}

Result<uint64_t> ResumePoint(const Call& call) {
  const std::string text(
      call.exchange->Header("Last-Event-ID").value_or(call.Query("last_event_id").value_or("")));
  if (text.empty()) return 0;
  if (const auto id = ParseInt<int64_t>(text); id >= 0) return *id;
  return MakeError(ErrorKind::kInvalid, Quote(text), " is not the id of an event");
}

Reply EventStream(Call* call, int status, std::shared_ptr<FrameSource> source,
                  std::vector<Frame> frames) {
  return {.stream = [call, status, source = std::move(source), frames = std::move(frames)] {
    return Send(call->exchange, status, source, frames);
  }};
}

}  // namespace space::api::native
