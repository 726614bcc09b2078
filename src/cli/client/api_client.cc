#include "cli/client/api_client.h"

#include <poll.h>
#include <unistd.h>

#include <boost/json/serialize.hpp>
#include <set>

#include "base/id.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr Duration kReplyTimeout = 6min;
constexpr Duration kRestartTimeout = 30s;
constexpr Duration kRetryPause = 200ms;
constexpr size_t kLargestReply = 64 * kMiB;

http::Fields::value_type Bearer(const std::string& token) {
  return {"Authorization", "Bearer " + token};
}

Error Refusal(int status, const json::object& body) {
  // A session's own routes wrap their errors.
  const json::object& error = body.contains("error") ? ObjectAt(body, "error") : body;
  ErrorKind kind = ErrorKind::kInternal;
  if (status == 404) kind = ErrorKind::kNotFound;
  if (status == 502 || status == 503) kind = ErrorKind::kUnavailable;
  return MakeError(kind, Printable(StringAt(error, "message"))).With("status", StrCat(status));
}

// If a server refused to open a WebSocket, returns that server's error.
Error Explained(const Error& error) {
  const Result<json::object> body = ParseJsonObject(error.Detail("body").value_or(""));
  return body ? Refusal(ParseInt<int>(error.Detail("status").value_or("")).value_or(0), *body)
              : error;
}

// Whether to try a lost stream again: there was no answer, or a server or proxy was not ready. A
// full disk holds the command, so that time does not count towards the deadline.
bool ShouldRetry(const Error& error, Deadline* deadline) {
  if (Passed(*deadline)) return false;
  const std::optional<std::string> status = error.Detail("status");
  if (status == "507") *deadline = After(kRestartTimeout);
  return !status || status == "502" || status == "503" || status == "507";
}

// Whether it is long enough to stand for an id, and has only the characters of one.
bool MayBePartOfId(std::string_view reference) {
  constexpr size_t kShortestPart = 6;
  return reference.size() >= kShortestPart &&
         reference.find_first_not_of("sbx_0123456789abcdef-") == std::string_view::npos;
}

}  // namespace

Result<> OutcomeOf(const json::object& operation) {
  if (StringAt(operation, "state") == "succeeded") return Ok();
  const bool can_boot = StringAt(operation, "terminal_error_code") == "memory_incompatible";
  return MakeError(ErrorKind::kInternal, StringAt(operation, "kind"), ' ',
                   StringAt(operation, "state"), ": ", StringAt(operation, "terminal_error"),
                   std::string_view(can_boot ? " (here, that is --boot-from-disk)" : ""));
}

int64_t EventIdOf(const json::object& frame, int64_t otherwise) {
  const std::string type = StringAt(frame, "type");
  return type == "stdout" || type == "stderr" ? IntAt(frame, "seq") : otherwise;
}

http::Fields ApiClient::BasicHeaders() const {
  return {Bearer(endpoint_.key), {"X-Space-Notices", "take"}};
}

http::Fields ApiClient::Headers() const {
  http::Fields headers = BasicHeaders();
  headers.insert(headers.end(), {{"Content-Type", "application/json"}, {"Prefer", "wait=60"}});
  return headers;
}

Async<json::object> ApiClient::ReadJson() {
  CO_TRY_ASSIGN(const std::string text,
                co_await http_.body().ReadWholeBody(kLargestReply, After(kReplyTimeout)));
  last_reply_bytes_ = text.size();
  Result<json::object> body = ParseJsonObject(text);
  if (!body)
    co_return MakeError(ErrorKind::kInternal, "the server's reply is not JSON: ", Quote(text));
  co_return body;
}

Async<> ApiClient::ReadStatus() {
  const Result<http::Head> head = co_await http_.ReadHead(After(kReplyTimeout));
  if (!head)
    co_return head.error().In("the server did not answer, and may still carry out the request");
  if (const auto notice = http::FindHeader(head->headers, "X-Space-Notice");
      notice && std::exchange(last_notice_, *notice) != *notice)
    term::Notify(Printable(*notice));
  if (head->status / 100 == 2) co_return Ok();
  CO_TRY_ASSIGN(const json::object body, co_await ReadJson());
  co_return Refusal(head->status, body);
}

Async<json::object> ApiClient::Call(std::string method, std::string target, json::object body) {
  std::string text = body.empty() ? "" : json::serialize(body);
  CO_TRY(co_await http_.Send(std::move(method), std::move(target), Headers(), std::move(text)));
  CO_TRY(co_await ReadStatus());
  co_return co_await ReadJson();
}

Async<json::array> ApiClient::ListAll(std::string path, http::Fields query) {
  json::array items;
  query.emplace_back("limit", "1000");
  query.emplace_back("cursor", "");
  size_t bytes = 0;
  do {
    CO_TRY_ASSIGN(json::object page, co_await Call("GET", path + http::FormatQuery(query)));
    // A guest supplies some listings, and may never end one.
    bytes += last_reply_bytes_;
    if (bytes > kLargestReply) co_return MakeError(ErrorKind::kTooLarge, "the listing is too long");
    if (json::array* data = page["data"].if_array()) {
      for (json::value& item : *data) {
        if (item.is_object()) items.push_back(std::move(item));
      }
    }
    query.back().second = StringAt(page, "next_cursor");
  } while (!query.back().second.empty());
  co_return items;
}

Async<json::object> ApiClient::AwaitOperation(std::string method, std::string target,
                                              json::object body, std::string* sandbox) {
  CO_TRY_ASSIGN(const json::object accepted,
                co_await Call(std::move(method), std::move(target), std::move(body)));
  *sandbox = StringAt(accepted, "sandbox_id");
  json::object operation = ObjectAt(accepted, "operation");
  while (StringAt(operation, "completed_at").empty()) {
    CO_TRY_ASSIGN(operation,
                  co_await Call("GET", "/v1/operations/" + StringAt(accepted, "operation_id")));
  }
  co_return operation;
}

Async<> ApiClient::Operate(std::string method, std::string target, json::object body,
                           std::string* sandbox) {
  CO_TRY_ASSIGN(
      const json::object operation,
      co_await AwaitOperation(std::move(method), std::move(target), std::move(body), sandbox));
  co_return OutcomeOf(operation);
}

Async<std::string> ApiClient::FindSandbox(std::string reference, bool or_its_log) {
  if (SandboxId::Parse(reference)) co_return SandboxPath(reference);
  const bool may_be_id = MayBePartOfId(reference);
  Result<json::array> listed = json::array();
  if (!reference.empty()) listed = co_await ListAll("/v1/sandboxes", {{"name", reference}});
  if (listed && listed->empty() && may_be_id)
    listed = co_await ListAll("/v1/sandboxes", {{"id_part", reference}});
  CO_TRY_ASSIGN(json::array all, std::move(listed));
  if (or_its_log && may_be_id) {
    CO_TRY_ASSIGN(const json::array logs, co_await ListAll("/v1/network-logs", {}));
    for (const json::value& log : logs)
      all.push_back(json::object{{"id", StringAt(log.get_object(), "sandbox_id")}});
  }
  std::set<std::string> named;
  std::set<std::string> similar;
  for (const json::value& sandbox : all) {
    const std::string id = StringAt(sandbox.get_object(), "id");
    if (!reference.empty() && StringAt(sandbox.get_object(), "name") == reference) named.insert(id);
    if (may_be_id && (id.starts_with(reference) || id.ends_with(reference))) similar.insert(id);
  }
  const std::set<std::string>& found = named.empty() ? similar : named;
  const std::vector<std::string> matches(found.begin(), found.end());
  if (matches.size() == 1) co_return SandboxPath(matches.front());
  if (matches.empty())
    co_return MakeError(ErrorKind::kNotFound, "no sandbox ", Quote(reference), "; see `space ls`");
  co_return MakeError(ErrorKind::kInvalid, Quote(reference), " could be ", Join(matches, " or "));
}

Async<json::array> ApiClient::ListNetworkLog(std::string sandbox) {
  return ListAll(sandbox + "/network-log", {});
}

Async<json::object> ApiClient::Upload(std::string target, int file, std::string method) {
  CO_TRY(co_await http_.Begin(std::move(method), std::move(target), BasicHeaders()));
  std::string buffer(256 * kKiB, '\0');
  for (ssize_t count = 1; count > 0;) {
    // While the input is idle, look for a refusal or a lost connection.
    if (pollfd input{file, POLLIN, 0}; poll(&input, 1, 200) == 0) {
      const Result<bool> answered = co_await http_.body().WaitForMessage(After(10ms));
      if (answered || answered.error().kind != ErrorKind::kTimeout) break;
      continue;
    }
    count = read(file, buffer.data(), buffer.size());
    CO_TRY(CheckSystem(count, "reading"));
    // A server that refuses the file stops reading it, and its reply says why.
    if (!co_await http_.WriteChunk(std::string_view(buffer.data(), count))) break;
  }
  CO_TRY(co_await ReadStatus());
  co_return co_await ReadJson();
}

Async<> ApiClient::Download(std::string target, std::function<Result<>(std::string_view)> consume,
                            std::string accept, json::object body) {
  http::Fields headers = Headers();
  headers.emplace_back("Accept", std::move(accept));
  std::string method = body.empty() ? "GET" : "POST";
  std::string text = body.empty() ? "" : json::serialize(body);
  CO_TRY(co_await http_.Send(std::move(method), std::move(target), std::move(headers),
                             std::move(text)));
  CO_TRY(co_await ReadStatus());
  for (;;) {
    CO_TRY_ASSIGN(const std::string_view piece,
                  co_await http_.body().ReadBody(After(kReplyTimeout)));
    if (piece.empty()) co_return Ok();
    CO_TRY(consume(piece));
  }
}

Async<> ApiClient::ReadEvents(std::string target,
                              std::function<Result<>(const json::object&)> consume,
                              json::object body) {
  auto parse = [consume = std::move(consume),
                text = std::string()](std::string_view piece) mutable -> Result<> {
    constexpr std::string_view kData = "data: ";
    text += piece;
    const std::vector<std::string_view> lines = Split(text, '\n');
    for (const std::string_view line : std::span(lines).first(lines.size() - 1)) {
      if (!line.starts_with(kData)) continue;
      TRY_ASSIGN(const json::object event, ParseJsonObject(line.substr(kData.size())));
      TRY(consume(event));
    }
    text.erase(0, text.size() - lines.back().size());
    return Ok();
  };
  return Download(std::move(target), std::move(parse), "text/event-stream", std::move(body));
}

Async<> ApiClient::ReadOutput(std::string target,
                              std::function<Result<>(const json::object&)> consume) {
  int64_t last_event = 0;
  bool heard = false;
  bool ended = false;
  const auto watch = [&](const json::object& frame) -> Result<> {
    last_event = EventIdOf(frame, last_event);
    heard = true;
    Result<> consumed = consume(frame);
    ended = !consumed || StringAt(frame, "type") == "closed";
    return consumed;
  };
  // A stream that never began is not waited for.
  for (Deadline deadline = After(0ms);;) {
    const std::string resume = last_event > 0 ? StrCat("&last_event_id=", last_event) : "";
    const Result<> outcome = co_await ReadEvents(target + resume, watch);
    if (ended) co_return outcome;
    const Error lost =
        outcome ? MakeError(ErrorKind::kUnavailable, "the stream was cut") : outcome.error();
    if (std::exchange(heard, false)) deadline = After(kRestartTimeout);
    if (!ShouldRetry(lost, &deadline)) co_return lost;
    co_await Sleep(kRetryPause);
  }
}

Async<std::shared_ptr<http::WebSocket>> ApiClient::Attach(json::object session,
                                                          int64_t last_event) {
  const json::object& attach = ObjectAt(session, "attach");
  std::string target = StringAt(attach, "url");
  if (last_event > 0) target += StrCat("?last_event_id=", last_event);
  auto socket =
      co_await http_.OpenWebSocket(std::move(target), {Bearer(StringAt(attach, "token"))});
  if (socket) co_return socket;
  co_return Explained(socket.error());
}

Async<std::shared_ptr<http::WebSocket>> ApiClient::Reattach(json::object session,
                                                            int64_t last_event) {
  for (Deadline deadline = After(kRestartTimeout);;) {
    co_await Sleep(kRetryPause);
    auto socket = co_await Attach(session, last_event);
    if (socket || !ShouldRetry(socket.error(), &deadline)) co_return socket;
  }
}

Async<std::shared_ptr<http::WebSocket>> ApiClient::OpenWebSocket(std::string target) {
  auto socket = co_await http_.OpenWebSocket(std::move(target), {Bearer(endpoint_.key)});
  if (socket) co_return socket;
  co_return Explained(socket.error());
}

}  // namespace space::cli
