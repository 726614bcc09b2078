// What a guest's agent sends to the server, and what a gateway that it has taken over could send to
// the server and the dialer.
//
//   g BYTES   a piece of the channel
//   f BYTES   a frame on it, with the first byte as its type
#include "dialer/protocol.h"
#include "egress/questions.h"
#include "fuzz/targets.h"
#include "gateway/common/protocol.h"
#include "policy/suggestion.h"
#include "wire/frame.h"
#include "wire/messages.h"

namespace space::fuzz {
namespace {

constexpr size_t kMaxPayload = 2048;

template <typename Message>
bool Decodes(std::string_view payload) {
  const Result<Message> message = wire::Decode<Message>(payload);
  if (!message) return false;
  const std::string encoded = wire::Encode(*message);
  const Result<Message> again = wire::Decode<Message>(encoded);
  Require(again && wire::Encode(*again) == encoded, "what was decoded survives a round trip");
  return true;
}

template <typename... Messages>
int CountDecodings(std::string_view payload) {
  return (Decodes<Messages>(payload) + ...);
}

std::string Read(const wire::Frame& frame) {
  using namespace wire;
  if (frame.type != kReplyOk) {
    const Error error = ParseErrorReply(frame.payload);
    Require(error.kind <= kLastErrorKind, "an error has a known kind");
    Require(std::ranges::none_of(error.message, [](unsigned char c) { return c < ' '; }),
            "an error is printable");
    return StrCat("error ", error.message);
  }
  std::string report = StrCat(
      "decoded as ",
      CountDecodings<Changes, FileData, FileEvents, FileReply, InputAccepted, Listing, OpenedFile,
                     Output, PresenceReply, ProcessList, ProcessReply, SocketData, SocketOpened,
                     Stats, Tracking, Welcome, gateway::Status, gateway::News, gateway::LogBatch,
                     dialer::Dial, dialer::LookUp, dialer::CheckPublic>(frame.payload));
  if (const auto list = Decode<gateway::QuestionList>(frame.payload)) {
    for (const egress::Question& each : egress::CheckQuestions({.ask_ms = 1000}, *list)) {
      const std::string text = each.attempt.name + each.attempt.method + each.attempt.path;
      Require(std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; }),
              "a question is visible ASCII");
      report += ", asks " + text;
    }
  }
  if (const auto batch = Decode<gateway::LogBatch>(frame.payload)) {
    policy::Suggestion suggestion;
    for (const policy::LogEntry& entry : batch->entries) suggestion.Add(entry.decision);
    for (const policy::Destination& to : suggestion.Build().egress.allow)
      report += StrCat(", suggests ", to.ToString(), to.path_prefix);
  }
  return report;
}

}  // namespace

std::string GuestChannel(const Script& script) {
  wire::FrameDecoder decoder(kMaxPayload);
  std::string report;
  size_t unread = 0;
  for (const auto& [op, bytes] : script) {
    if (op != 'g' && (op != 'f' || bytes.empty())) continue;
    const std::string piece =
        op == 'g' ? bytes : wire::EncodeFrame({static_cast<uint8_t>(bytes[0]), 1, bytes.substr(1)});
    decoder.Feed(piece);
    for (unread += piece.size();; --unread) {
      const Result<std::optional<wire::Frame>> frame = decoder.Next();
      if (frame && !*frame) break;
      Require(unread > 0, "each frame and each error uses up a byte");
      if (frame) Require((*frame)->payload.size() <= kMaxPayload, "a frame is within the limit");
      report += (frame ? Read(**frame) : frame.error().message) + '\n';
    }
  }
  return report;
}

}  // namespace space::fuzz
