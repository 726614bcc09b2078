// One request and its response, as a handler sees them. Nothing is buffered: a body is read when
// the handler asks for it, and a write waits for the client.
#pragma once

#include <functional>
#include <memory>

#include "http/reader.h"
#include "http/trace.h"
#include "http/websocket.h"

namespace space::http {

// What the server knows about a request's connection.
struct Transport {
  SocketStream* socket = nullptr;  // Below any TLS.
  bool secure = false;
};

class Exchange {
 public:
  // `timeout` is how long the client may take over a whole small body, or pause in a large one.
  Exchange(std::shared_ptr<Stream> stream, RequestReader* reader, Head request, Duration timeout,
           Transport transport);

  // It came over TLS.
  bool secure() const { return transport_.secure; }
  // Its IP address, or empty if it has gone.
  std::string client_address() const;
  // The request was relayed by a proxy of ours, which says this of its own client.
  void SpeakFor(std::string client_address, bool secure);

  const Head& request() const { return request_; }
  void EraseHeader(std::string_view name) { http::EraseHeader(request_.headers, name); }
  std::optional<std::string_view> Header(std::string_view name) const {
    return FindHeader(request_.headers, name);
  }

  Async<std::string> ReadBody(size_t limit);
  // Valid until the next call. Empty at the end of the body.
  Async<std::string_view> ReadBodyPiece() { return ReadBodyPiece(timeout_); }
  // For a body that may pause for longer.
  Async<std::string_view> ReadBodyPiece(Duration timeout);

  // For whatever response follows.
  void AddHeader(std::string name, std::string value);
  // It has the last word on the headers of whatever response follows.
  void BeforeResponding(std::function<void(Fields&)> edit) { last_edit_ = std::move(edit); }
  Async<> Respond(int status, std::string_view content_type, std::string_view body);

  // A response in pieces. Without End, the connection is cut so that the client sees a failure.
  // `first` and `last` are pieces that leave in one write with the beginning and the end.
  Async<> Begin(int status, std::string_view content_type, std::optional<uint64_t> length,
                std::string_view first = {});
  // The same with only the headers that were added, and those of framing.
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
  void Keep(std::shared_ptr<void> hold) { holds_.push_back(std::move(hold)); }
  // Ends the connection from outside the handler, to which the client then seems to have gone. A
  // client that has had no response yet gets this one. The task may outlive the exchange.
  Task<> Cut(int status, std::string_view json);
  Result<> CheckNotCut() const;
  // Fails if the exchange is cut by the time `wait` ends. A handler must act on no such request,
  // because its client was told that it was refused.
  template <typename T>
  Async<T> UnlessCut(Async<T> wait) const {
    Result<T> outcome = co_await std::move(wait);
    CO_TRY(CheckNotCut());
    co_return std::move(outcome);
  }

  // While a client has not proved who it is, its connection gives way when they run short.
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
  std::vector<std::shared_ptr<void>> holds_;
  bool cut_ = false;
  bool asked_for_body_ = false;
  bool anonymous_ = false;
  bool responded_ = false;
  bool chunked_ = false;
  bool complete_ = false;
  bool keep_alive_ = false;
};

}  // namespace space::http
