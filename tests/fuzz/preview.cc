// A guest's response to a request for a preview.
//
//   q DIGIT   first of all, the request: GET, HEAD, GET in HTTP/1.0, an upload or a WebSocket
//
// The guest acts by the steps of Actor, and the client by the same in capitals. Stage's apply too.
#include "api/preview/credentials.h"
#include "fuzz/stage.h"
#include "fuzz/targets.h"
#include "gateway/http1_parser.h"
#include "http/forward.h"

namespace space::fuzz {
namespace {

constexpr std::array<std::string_view, 5> kRequests = {
    "GET / HTTP/1.1\r\n\r\n", "HEAD / HTTP/1.1\r\n\r\n", "GET / HTTP/1.0\r\n\r\n",
    "POST / HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n",
    "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"};

Task<> ForwardOne(std::shared_ptr<SocketStream> client, std::shared_ptr<Stream> guest) {
  http::RequestReader reader(client.get());
  if (const Result<http::Head> request = co_await reader.ReadHead(kNever)) {
    http::Exchange exchange(client, &reader, *request, 30s, {client.get()});
    std::ignore = co_await http::Forward(&exchange, *request, guest, api::preview::ConfineResponse);
  }
  client->Close();
}

void CheckCookie(std::string_view cookie) {
  const std::vector<std::string_view> parts = Split(cookie, ';');
  const auto name = [](std::string_view part) { return ToLower(Trim(Split(part, '=').front())); };
  Require(name(parts.front()) != api::preview::kCookie, "a guest cannot set our cookie");
  for (size_t i = 1; i < parts.size(); ++i)
    Require(name(parts[i]) != "domain", "a guest's cookie stays with its host");
}

// With the gateway's parser, which is stricter than the one that read it.
void CheckReceived(std::string_view bytes, bool answers_head) {
  if (bytes.starts_with("HTTP/1.1 100 ")) bytes.remove_prefix(bytes.find("\r\n\r\n") + 4);
  gateway::Http1Parser<false> parser(answers_head);
  const Result<std::optional<gateway::Head>> head = parser.ParseHead(bytes);
  Require(head || head.error().kind == ErrorKind::kTooLarge, "the client gets a valid head");
  if (!head || !*head || (*head)->status == 101) return;
  for (const auto& [name, value] : (*head)->headers) {
    if (EqualsIgnoringCase(name, "Set-Cookie")) CheckCookie(value);
    Require(!EqualsIgnoringCase(name, "Alt-Svc") && !EqualsIgnoringCase(name, "Clear-Site-Data"),
            "a guest cannot reach past its own origin");
  }
  while (!parser.done()) {
    const Result<std::optional<std::string_view>> piece = parser.ParseBody(bytes, false);
    Require(piece.has_value(), "the client gets a valid body");
    if (!*piece) return;
  }
  Require(bytes.empty(), "the client gets one response");
}

}  // namespace

std::string Preview(const Script& script) {
  const bool chosen = !script.empty() && script[0].op == 'q' && !script[0].bytes.empty();
  const std::string_view request =
      kRequests[chosen ? (script[0].bytes[0] & 15) % kRequests.size() : 0];
  Stage stage;
  Actor& client = stage.AddActor();
  Actor& guest = stage.AddActor();
  stage.tasks().Spawn(client.Run(NoHandshake()));
  stage.tasks().Spawn(guest.Run(NoHandshake()));
  stage.tasks().Spawn(
      ForwardOne(std::make_shared<SocketStream>(stage.executor(), std::move(client.near_end)),
                 std::make_shared<SocketStream>(stage.executor(), std::move(guest.near_end))));
  client.Act('g', request);
  stage.Act('#', "");
  for (const auto& [op, bytes] : script) {
    const bool capital = op >= 'A' && op <= 'Z';
    (capital ? client : guest).Act(capital ? static_cast<char>(op | 0x20) : op, bytes);
    stage.Act(op, bytes);
  }
  stage.Finish();
  CheckReceived(client.received, request.starts_with("HEAD"));
  return StrCat("client got: ", client.received, "\nguest got: ", guest.received);
}

}  // namespace space::fuzz
