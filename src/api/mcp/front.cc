#include "api/mcp/front.h"

#include <algorithm>

#include "api/errors/native.h"
#include "api/monitoring/observer.h"

namespace space::api::mcp {
namespace {

Async<> Send(http::Exchange* exchange, Response response) {
  return SendJson(exchange, response.status, std::move(response.body));
}

// For a request that is refused before its method runs.
Task<> SendRefusal(http::Exchange* exchange, const Message* message, Error error) {
  if (error.kind == ErrorKind::kInternal) LogWarning("serving /mcp: ", error.message);
  const int status = native::Classify(error).status;
  if (status == 429 || status == 503)
    exchange->AddHeader("Retry-After", RetryAfter(error).value_or("1"));
  if (error.kind == ErrorKind::kUnauthorized) exchange->AddHeader("WWW-Authenticate", "Bearer");
  const Fault fault{status < 500 ? Fault::kRequest : Fault::kInternal, error.message};
  std::ignore = co_await Send(exchange, Reject(*message, fault, status));
}

Async<Message> ReadMessage(Call* call) {
  CO_TRY(CheckJsonType(*call->exchange));
  CO_TRY_ASSIGN(const std::string text, co_await call->ReadBody());
  co_return Message::Parse(text);
}

}  // namespace

Async<> Front::Screen(api::Call* call) {
  SendRequestId(call->exchange);
  // No web page may call this. Comparing Origin with Host would let DNS rebinding through.
  if (call->exchange->Header("Origin"))
    co_return MakeError(ErrorKind::kForbidden, "/mcp takes no request with an Origin header");
  if (call->route != nullptr) co_return Ok();
  call->exchange->AddHeader("Allow", "POST");
  co_return MakeError(ErrorKind::kWrongMethod, "/mcp takes only POST");
}

Async<> Front::Serve(api::Call* admitted) {
  Call call{*admitted, &writers_};
  Message message;
  const Result<> served = co_await ServeMessage(&call, &message);
  if (!served && !call.exchange->responded())
    co_await SendRefusal(call.exchange, &message, served.error());
  co_return Ok();
}

Task<> Front::Fail(api::Call* call, Error error) {
  const Message unread;
  co_await SendRefusal(call->exchange, &unread, std::move(error));
}

Async<> Front::ServeMessage(Call* call, Message* message) {
  http::Exchange* exchange = call->exchange;
  const http::Head& head = exchange->request();
  if (call->malformed) co_return *call->malformed;
  CO_TRY(CheckQuery(call->query, call->route->query));
  CO_TRY_ASSIGN(*message, co_await ReadMessage(call));
  CO_TRY_ASSIGN(call->terms, Terms::Of(head.headers));

  if (!message->fault && message->id.is_null()) co_return co_await SendJson(exchange, 202, nullptr);
  const std::optional<Fault> fault =
      message->fault ? message->fault : CheckRequest(*message, head.headers);
  if (fault) co_return co_await Send(exchange, Reject(*message, *fault));
  if (!message->is_tool_call()) co_return co_await Send(exchange, Answer(*message));

  const OrgId org = call->org;
  if (calls_[org] == kMaxCalls) {
    co_return MakeError(ErrorKind::kExhausted, "the organisation has ", kMaxCalls,
                        " tool calls under way; try again");
  }
  ++calls_[org];
  Response response = co_await CallTool(call, message);
  Result<> sent = co_await Send(exchange, std::move(response));
  if (--calls_[org] == 0) calls_.erase(org);
  co_return sent;
}

Task<Response> Front::CallTool(Call* call, Message* request) {
  const std::string name = StringAt(request->params, "name");
  const auto tool = std::ranges::find(tools_, name, &Tool::name);
  if (tool == tools_.end())
    co_return mcp::Fail(*request, {Fault::kParams, StrCat("no tool ", Quote(name))});
  json::value& arguments = request->params["arguments"];
  if (arguments.is_object()) {
    call->arguments = std::move(arguments.get_object());
  } else if (!arguments.is_null()) {
    co_return mcp::Fail(*request, {Fault::kParams, "arguments: must be an object"});
  }
  json::object result = co_await RunTool(*tool, call);
  call->exchange->trace().subject = Trim(StrCat(call->sandbox.id.str(), ' ', name));
  co_return Succeed(*request, std::move(result));
}

}  // namespace space::api::mcp
