#include "gateway/http1_parser.h"

#include "gateway/common/refusal.h"

namespace space::gateway {
namespace {

namespace beast_http = boost::beast::http;

Error TooLarge() {
  return Denied("malformed",
                StrCat("the headers exceed ", kMaxHeadBytes, " bytes or ", kMaxHeaders, " lines"),
                ErrorKind::kTooLarge);
}

}  // namespace

template <bool kIsRequest>
Http1Parser<kIsRequest>::Http1Parser(bool answers_head_request) {
  this->header_limit(kMaxHeadBytes);
  this->body_limit(boost::none);
  this->skip(answers_head_request);
  head_.headers.reserve(12);
}

template <bool kIsRequest>
void Http1Parser<kIsRequest>::on_request_impl(beast_http::verb, Text method, Text target,
                                              int version, Code&) {
  head_.method = method;
  head_.target = target;
  is_1_1_ = version == 11;
}

template <bool kIsRequest>
void Http1Parser<kIsRequest>::on_response_impl(int status, Text, int version, Code&) {
  head_.status = status;
  is_1_1_ = version == 11;
}

template <bool kIsRequest>
void Http1Parser<kIsRequest>::on_field_impl(beast_http::field field, Text name, Text value, Code&) {
  if (field == beast_http::field::host) {
    ++hosts_;
    head_.authority = value;
  } else if (field == beast_http::field::content_length) {
    ++framings_;
    odd_framing_ |= !ParseInt<uint64_t>(value);
  } else if (field == beast_http::field::transfer_encoding) {
    ++framings_;
    odd_framing_ |= !is_1_1_ || !EqualsIgnoringCase(value, "chunked");
  } else if (head_.headers.size() <= kMaxHeaders) {
    head_.headers.emplace_back(name, value);
  }
}

// The head's size, or 0 if incomplete. Refuses folded lines and bare LFs, which Beast would not.
template <bool kIsRequest>
Result<size_t> Http1Parser<kIsRequest>::MeasureHead(std::string_view input) {
  for (size_t end = 0; (end = input.find('\n', measured_)) < kMaxHeadBytes;) {
    const std::string_view line = input.substr(measured_, end - measured_);
    measured_ = end + 1;
    if (!line.ends_with('\r')) return Malformed("a line ends without a carriage return");
    if (kIsRequest && (line.front() == ' ' || line.front() == '\t'))
      return Malformed("a header is folded");
    if (line.size() == 1) return measured_;
  }
  if (input.size() >= kMaxHeadBytes) return TooLarge();
  return 0;
}

template <bool kIsRequest>
Result<> Http1Parser<kIsRequest>::CheckHead() {
  if (head_.headers.size() > kMaxHeaders) return TooLarge();
  // Beast has made sure that a server's repeated lengths agree.
  const bool repeated = framings_ > 1 && (kIsRequest || this->chunked());
  if (odd_framing_ || repeated) return Malformed("the length of the body is ambiguous");
  if (kIsRequest && hosts_ != 1) return Malformed("it needs exactly one Host header");
  return Ok();
}

template <bool kIsRequest>
Result<std::optional<Head>> Http1Parser<kIsRequest>::ParseHead(std::string_view& input) {
  TRY_ASSIGN(const size_t size, MeasureHead(input));
  if (size == 0) return std::nullopt;
  Code error;
  const size_t used = this->put(boost::asio::const_buffer(input.data(), size), error);
  if (error || used != size || !this->is_header_done())
    return Malformed(StrCat("it is not valid HTTP: ", error.message()));
  TRY(CheckHead());
  input.remove_prefix(size);
  if (const auto length = this->content_length()) head_.length = *length;
  head_.has_body = !done();
  return std::exchange(head_, {});
}

template <bool kIsRequest>
Result<std::optional<std::string_view>> Http1Parser<kIsRequest>::ParseBody(std::string_view& input,
                                                                           bool input_ended) {
  piece_ = {};
  while (!done() && piece_.empty()) {
    Code error = beast_http::error::need_more;
    if (!input.empty())
      input.remove_prefix(this->put(boost::asio::const_buffer(input.data(), input.size()), error));
    if (error == beast_http::error::need_more) {
      if (!input_ended) return std::nullopt;
      if (this->put_eof(error); error)
        return MakeError(ErrorKind::kUnavailable, "the connection closed in the middle of a body");
    }
    if (error) return Malformed(StrCat("its body is not valid HTTP: ", error.message()));
  }
  return piece_;
}

template class Http1Parser<true>;
template class Http1Parser<false>;

}  // namespace space::gateway
