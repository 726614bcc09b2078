// One request and its response, as a handler sees them. Nothing is buffered: a body is read when
// the handler asks for it, and a write waits for the client.
#pragma once

#include <functional>
#include <memory>

#include "base/id.h"
#include "http/reader.h"
#include "http/websocket.h"

namespace space::http {

// What handlers have found out about a request, for metrics, the log and the audit log. It never
// holds a credential or a query, and takes nothing from a body except a name.
struct Trace {
  std::string id;
  std::string route;    // Such as "GET /v1/sandboxes/{id}". Never a client's text: it is a label.
  std::string subject;  // What the request is about, or has made.
  OrgId org;            // Set once the client has authenticated.
  std::string key;      // The name of its API key. Empty for a token.
  bool audited = false;
  OrgId affected;          // Another organisation, which an operator acts on.
  bool forwarded = false;  // The response is that of a sandbox's own server.

  // Called as the response begins. `open_ended` means a stream, whose length is not known.
  std::function<void(int status, bool open_ended)> on_response;
};

// What the server knows about a request's connection.
struct Transport {
  SocketStream* socket = nullptr;  // Below any TLS.
  bool secure = false;
};

class Exchange {
 public:
  // `timeout` is how long the client may take to send a small body, or may pause in a large one.
  Exchange(std::shared_ptr<Stream> stream, RequestReader* reader, Head request, Duration timeout,
           Transport transport);

  // Whether the request came over TLS.
  bool secure() const { return transport_.secure; }
  // The client's IP address, or empty if it has disconnected.
  std::string client_address() const;
  // For a request that one of our proxies relayed: replaces the two above with the real client's.
  void SpeakFor(std::string client_address, bool secure);

  const Head& request() const { return request_; }
  void EraseHeader(std::string_view name) { http::EraseHeader(request_.headers, name); }
  std::optional<std::string_view> Header(std::string_view name) const {
    return FindHeader(request_.headers, name);
  }

  Async<std::string> ReadBody(size_t limit);
  // Valid until the next call. Empty at the end of the body.
  Async<std::string_view> ReadBodyPiece() { return ReadBodyPiece(timeout_); }
  // The same with another timeout, for a body that may pause for longer.
  Async<std::string_view> ReadBodyPiece(Duration timeout);

  // Adds a header to whichever response is sent later.
  void AddHeader(std::string name, std::string value);
  // `edit` runs just before any response is sent, and can change all of its headers.
  void BeforeResponding(std::function<void(Fields&)> edit) { last_edit_ = std::move(edit); }
  Async<> Respond(int status, std::string_view content_type, std::string_view body);

  // A response in pieces. Without End, the connection is cut so that the client sees a failure.
  // `first` and `last` are pieces to send in the same write as the head and the end.
  Async<> Begin(int status, std::string_view content_type, std::optional<uint64_t> length,
                std::string_view first = {});
  // The same without a Content-Type: only the added headers and the framing ones are sent.
  Async<> Begin(int status, std::optional<uint64_t> length, std::string_view first = {});
  Async<> Write(std::string_view data);
  Async<> End(std::string_view last = {});

  bool WantsWebSocket() const;
  Async<std::shared_ptr<WebSocket>> AcceptWebSocket(std::string protocol);
  // Answers 101, and gives the bare connection to the handler.
  Async<std::shared_ptr<Stream>> SwitchProtocols();

  // Whether the client has hung up, or shut its side down. Some of its body may still be unread.
  bool ClientHasClosed() const;

  // Keeps `hold` for as long as the exchange lasts.
  void Keep(Guard<Exchange> hold) { holds_.push_back(std::move(hold)); }
  // Ends the connection from outside the handler, which sees only a client that has gone. If no
  // response has been sent yet, the client gets this one. The task may outlive the exchange.
  Task<> Cut(int status, std::string_view json);
  Result<> CheckNotCut() const;
  // Fails if the exchange was cut by the time `wait` ends. The handler must then not act on the
  // request, because the client was told that it was refused.
  template <typename T>
  Async<T> UnlessCut(Async<T> wait) const {
    Result<T> outcome = co_await std::move(wait);
    CO_TRY(CheckNotCut());
    co_return std::move(outcome);
  }

  // When connections run short, those of anonymous (unauthenticated) clients may be closed.
  void set_anonymous(bool anonymous) { anonymous_ = anonymous; }
  bool anonymous() const { return anonymous_; }

  Trace& trace() { return trace_; }

  bool responded() const { return responded_; }
  bool reusable() const { return complete_ && keep_alive_ && !cut_; }

 private:
  Async<> AskForBody();
  Async<> Send(std::string_view bytes, Duration timeout);
  void SetContentType(std::string_view content_type);
  Result<std::string> StartResponse(int status, std::optional<uint64_t> length);
  void NoteResponse(int status, bool open_ended);
  const Fields& FinalHeaders();
  Result<> CheckNothingUnread() const;

  std::shared_ptr<Stream> stream_;
  RequestReader* reader_;
  Head request_;
  Duration timeout_;
  Transport transport_;
  std::string client_address_;  // If it is not the socket's peer.
  Trace trace_;
  Fields response_headers_;
  std::function<void(Fields&)> last_edit_;
  std::vector<Guard<Exchange>> holds_;
  bool cut_ = false;
  bool asked_for_body_ = false;
  bool anonymous_ = false;
  bool responded_ = false;
  bool chunked_ = false;
  bool complete_ = false;
  bool keep_alive_ = false;
};

}  // namespace space::http
