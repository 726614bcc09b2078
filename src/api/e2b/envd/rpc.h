// One remote procedure call, as its handler sees it.
#pragma once

#include "api/e2b/envd/connect.h"
#include "api/request/body_budget.h"
#include "guest_io/files.h"
#include "http/exchange.h"
#include "model/records.h"

namespace space::api::e2b::envd {

class Call;

struct Method {
  std::string_view name;
  // One of these is set. A unary method returns its reply as JSON text.
  Async<std::string> (*unary)(Call*) = nullptr;
  Async<> (*stream)(Call*) = nullptr;
  bool receives_stream = false;
};

std::vector<Method> ProcessMethods();
std::vector<Method> FileMethods();
std::vector<Method> WatchMethods();

class Call {
 public:
  Call(http::Exchange* exchange, guest_io::Guest guest, const Environment* identity,
       BodyBudget* budget, OrgId org)
      : exchange_(exchange),
        guest_(std::move(guest)),
        identity_(identity),
        budget_(budget),
        org_(std::move(org)) {}

  // Answers with what the method gives, or with its error.
  Task<> Run(Method method);

  const guest_io::Guest& guest() const { return guest_; }
  // As on E2B, the user only chooses the home and the owner of what is made.
  guest_io::Files files() const { return {guest_, user(), /*privileged=*/true, /*detailed=*/true}; }
  // The variables that tell a command which sandbox it is in.
  const Environment& identity() const { return *identity_; }
  const std::string& user() const { return options_.user; }
  Duration timeout() const { return options_.timeout; }
  Deadline deadline() const { return deadline_; }
  Error TimedOut() const;

  // Unless the method receives a stream. It is gone once the answer has begun.
  const json::object& request() const { return request_; }
  // Nothing at the end of the stream.
  Async<std::optional<json::object>> Receive();

  // Whole frames. With none, it sends `keepalive` if that is due. It fails if the client has gone,
  // which a write alone would show only later.
  Async<> Send(std::string frames, std::string_view keepalive = "");
  Duration UntilKeepalive() const;

 private:
  Result<> CheckHead(const Method& method);
  Async<> AnswerUnary(Method method);
  Async<> AnswerStream(Method method);
  Async<> Write(std::string frames, bool last = false);
  Async<> Hold(size_t more_bytes);
  void DropMessage();

  http::Exchange* exchange_;
  guest_io::Guest guest_;
  const Environment* identity_;
  BodyBudget* budget_;
  OrgId org_;
  uint64_t held_bytes_ = 0;  // Of the message that is being read or acted on.
  Semaphore::Permit memory_;
  CallOptions options_;
  Deadline deadline_ = kNever;
  Deadline keepalive_at_ = kNever;
  bool receives_stream_ = false;
  json::object request_;
  FrameDecoder frames_;
};

// A reply that is one list, of a limited size.
class ListReply {
 public:
  explicit ListReply(std::string_view key) : text_(StrCat("{\"", key, "\":[")) {}

  Result<> Add(json::object item);
  std::string Finish() { return std::move(text_) + "]}"; }

 private:
  std::string text_;
};

// To E2B's clients, an account that does not exist is a failure to authenticate.
Error AboutUser(Error error);

}  // namespace space::api::e2b::envd
