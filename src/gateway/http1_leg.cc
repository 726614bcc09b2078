#include "gateway/http1_leg.h"

#include <boost/beast/http/status.hpp>

namespace space::gateway {
namespace {

namespace beast_http = boost::beast::http;

constexpr size_t kHeadRoom = 512;
constexpr uint64_t kShortBody = 16 * kKiB;

void Append(std::string& out, const auto&... parts) { (internal::Append(out, parts), ...); }

// Needs no escaping: the HTTP/1 and HTTP/2 parsers have both refused fields with line breaks.
void AppendFields(std::string& out, const http::Fields& fields) {
  for (const auto& [name, value] : fields) Append(out, name, ": ", value, "\r\n");
}

}  // namespace

template <bool kReadsRequests>
Async<Head> Http1Leg<kReadsRequests>::ReadHead() {
  Input& input = line_->input();
  for (Deadline deadline = kNever;;) {
    std::string_view rest = input.view();
    CO_TRY_ASSIGN(std::optional<Head> head, parser_->ParseHead(rest));
    input.Consume(input.view().size() - rest.size());
    if (head && (head->status / 100 != 1 || head->status == 101)) {
      has_head_ = true;
      if (kReadsRequests) is_head_request_ = head->method == "HEAD";
      co_return std::move(*head);
    }
    if (head) {
      parser_.emplace(is_head_request_);
      continue;
    }
    if (input.ended()) co_return MakeError(ErrorKind::kUnavailable, "the connection closed");
    if (deadline == kNever && !rest.empty()) deadline = After(kOpeningTimeout);
    CO_TRY(co_await input.Fill(deadline));
  }
}

template <bool kReadsRequests>
Result<std::optional<std::string_view>> Http1Leg<kReadsRequests>::ReadBody() {
  Input& input = line_->input();
  std::string_view rest = input.view();
  Result<std::optional<std::string_view>> piece = parser_->ParseBody(rest, input.ended());
  input.Consume(input.view().size() - rest.size());
  return piece;
}

template <bool kReadsRequests>
void Http1Leg<kReadsRequests>::WriteHead(const Head& head) {
  const bool informational = head.status / 100 == 1;
  // HTTP/1.0 has neither informational responses nor chunked bodies.
  const bool is_1_1 = !kReadsRequests || !has_head_ || parser_->is_1_1();
  if (informational && !is_1_1) return;
  // Reserve space for a short body too, so that it goes out in one write with the head.
  out_.reserve(kHeadRoom + std::min(head.length.value_or(0), kShortBody));
  if constexpr (kReadsRequests) {
    Append(out_, "HTTP/1.1 ", head.status, ' ',
           std::string_view(beast_http::obsolete_reason(beast_http::int_to_status(head.status))),
           "\r\n");
    // A refused client may stop sending its body. We then cannot tell where its next request
    // starts, so the connection must close.
    closing_ = head.last || !has_head_ || !parser_->keeps_alive() ||
               (!parser_->done() && head.status >= 300);
    if (closing_ && !informational) out_ += "Connection: close\r\n";
  } else {
    Append(out_, head.method, ' ', head.target, " HTTP/1.1\r\nHost: ", head.authority, "\r\n");
    if (head.method == "HEAD") parser_.emplace(is_head_request_ = true);
  }
  AppendFields(out_, head.headers);
  chunked_ = head.has_body && !head.length && is_1_1;
  const bool could_have_body =
      kReadsRequests
          ? !informational && !is_head_request_ && head.status != 204 && head.status != 304
          : head.method == "POST" || head.method == "PUT" || head.method == "PATCH";
  if (chunked_) {
    out_ += "Transfer-Encoding: chunked\r\n";
  } else if (head.length || (could_have_body && !head.has_body)) {
    Append(out_, "Content-Length: ", head.length.value_or(0), "\r\n");
  }
  out_ += "\r\n";
  ended_ = !head.has_body && !informational;
}

template <bool kReadsRequests>
void Http1Leg<kReadsRequests>::WriteBody(std::string_view piece) {
  if (piece.empty()) return;
  if (chunked_) {
    std::array<char, 16> size{};
    const char* end = std::to_chars(size.begin(), size.end(), piece.size(), 16).ptr;
    Append(out_, std::string_view(size.data(), end), "\r\n", piece, "\r\n");
  } else {
    out_ += piece;
  }
}

template <bool kReadsRequests>
void Http1Leg<kReadsRequests>::WriteEnd(const http::Fields& trailers) {
  ended_ = true;
  if (!chunked_) return;
  out_ += "0\r\n";
  AppendFields(out_, trailers);
  out_ += "\r\n";
}

template <bool kReadsRequests>
Async<> Http1Leg<kReadsRequests>::Flush() {
  CO_TRY(co_await line_->Write(out_));
  out_.clear();
  co_return Ok();
}

template <bool kReadsRequests>
void Http1Leg<kReadsRequests>::Abort(Because /*because*/) {
  closing_ = true;
  // Close, so the guest can read its reply. But HTTP/1.0 would take a partial reply for complete.
  if (kReadsRequests && (sent_all() || parser_->is_1_1())) {
    line_->Close();
  } else {
    line_->Reset();
  }
}

template class Http1Leg<true>;
template class Http1Leg<false>;

}  // namespace space::gateway
