#include "http/reader.h"

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <cstring>
#include <limits>

namespace space::http {
namespace {

namespace beast_http = boost::beast::http;

constexpr size_t kIdleBufferBytes = 4 * kKiB;
constexpr size_t kBodyBufferBytes = 256 * kKiB;

Error Malformed(std::string_view reason) {
  return MakeError(ErrorKind::kInvalid, "malformed HTTP: ", reason);
}

Error CutShort() {
  return MakeError(ErrorKind::kUnavailable, "the connection closed in the middle of a message");
}

}  // namespace

template <bool kIsRequest>
struct Reader<kIsRequest>::Parser : beast_http::parser<kIsRequest, beast_http::buffer_body> {};

template <bool kIsRequest>
Reader<kIsRequest>::Reader(Stream* stream) : stream_(stream) {}

template <bool kIsRequest>
Reader<kIsRequest>::~Reader() = default;

template <bool kIsRequest>
Async<size_t> Reader<kIsRequest>::Fill(size_t capacity, Deadline deadline) {
  std::memmove(input_.data(), input_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  if (input_.size() < capacity) input_.resize(capacity);
  if (end_ == input_.size()) co_return Malformed("a line is too long");
  CO_TRY_ASSIGN(const size_t count,
                co_await stream_->ReadSome(std::span(input_).subspan(end_), deadline));
  end_ += count;
  co_return count;
}

template <bool kIsRequest>
void Reader<kIsRequest>::Shrink() {
  if (begin_ < end_) return;
  begin_ = end_ = 0;
  std::string().swap(piece_);
  if (input_.size() > kIdleBufferBytes) std::string().swap(input_);
}

template <bool kIsRequest>
Async<bool> Reader<kIsRequest>::WaitForMessage(Deadline deadline) {
  if (begin_ < end_) co_return true;
  Shrink();
  CO_TRY_ASSIGN(const size_t count, co_await Fill(kIdleBufferBytes, deadline));
  co_return count > 0;
}

template <bool kIsRequest>
Async<Head> Reader<kIsRequest>::ReadHead(Deadline deadline, bool bodiless) {
  parser_ = std::make_unique<Parser>();
  parser_->skip(bodiless);
  parser_->header_limit(kMaxHeadBytes);
  parser_->body_limit(std::numeric_limits<uint64_t>::max());
  for (size_t taken = 0; !parser_->is_header_done();) {
    boost::system::error_code error = beast_http::error::need_more;
    const size_t used = begin_ < end_ ? parser_->put(asio::buffer(unread()), error) : 0;
    begin_ += used;
    taken += used;
    if (error == beast_http::error::header_limit || taken > kMaxHeadBytes) {
      co_return MakeError(ErrorKind::kTooLarge, "the headers are larger than ", kMaxHeadBytes,
                          " bytes");
    }
    if (error == beast_http::error::need_more) {
      CO_TRY_ASSIGN(const size_t count, co_await Fill(2 * kMaxHeadBytes, deadline));
      if (count == 0) co_return CutShort();
    } else if (error) {
      co_return Malformed(error.message());
    }
  }

  const auto& message = parser_->get();
  Head head{.keep_alive = parser_->keep_alive(), .http_1_1 = message.version() == 11};
  if constexpr (kIsRequest) {
    head.method = message.method_string();
    head.target = message.target();
  } else {
    head.status = static_cast<int>(message.result_int());
  }
  for (const auto& field : message) head.headers.emplace_back(field.name_string(), field.value());
  if (const auto length = parser_->content_length()) head.content_length = *length;
  if (const auto coding = FindHeader(head.headers, "Transfer-Encoding");
      coding && (ToLower(*coding) != "chunked" || message.count("Transfer-Encoding") > 1)) {
    co_return Malformed("the only transfer coding is chunked");
  }
  co_return head;
}

template <bool kIsRequest>
Async<std::string_view> Reader<kIsRequest>::ReadBody(Deadline deadline) {
  while (!parser_->is_done()) {
    boost::system::error_code error = beast_http::error::need_more;
    if (begin_ < end_) {
      if (piece_.size() < end_ - begin_) piece_.resize(end_ - begin_);
      auto& body = parser_->get().body();
      body.data = piece_.data();
      body.size = piece_.size();
      parser_->eager(true);
      try {
        begin_ += parser_->put(asio::buffer(unread()), error);
      } catch (const std::length_error&) {  // Beast's limit on headers does not cover trailers.
        error = beast_http::error::header_limit;
      }
      if (error && error != beast_http::error::need_more) co_return Malformed(error.message());
      if (const size_t count = piece_.size() - body.size)
        co_return std::string_view(piece_.data(), count);
    }
    if (!error) continue;
    const uint64_t expected = parser_->content_length().value_or(kBodyBufferBytes);
    CO_TRY_ASSIGN(const size_t count,
                  co_await Fill(std::min(expected, kBodyBufferBytes), deadline));
    if (count == 0) {
      if (parser_->put_eof(error); error) co_return CutShort();
    }
  }
  co_return std::string_view();
}

template <bool kIsRequest>
Async<std::string> Reader<kIsRequest>::ReadWholeBody(size_t limit, Deadline deadline) {
  std::string body;
  for (;;) {
    CO_TRY_ASSIGN(const std::string_view piece, co_await ReadBody(deadline));
    if (piece.empty()) co_return body;
    if (body.size() + piece.size() > limit) co_return BodyTooLarge(limit);
    body += piece;
  }
}

template <bool kIsRequest>
bool Reader<kIsRequest>::body_done() const {
  return parser_ && parser_->is_done();
}

Error BodyTooLarge(size_t limit) {
  return MakeError(ErrorKind::kTooLarge, "the body is larger than the limit of ", limit, " bytes");
}

template class Reader<true>;
template class Reader<false>;

}  // namespace space::http
