// One HTTP/1.x message, parsed by Beast. Input that two parsers might read differently is an error.
#pragma once

#include <boost/beast/http/basic_parser.hpp>

#include "gateway/common/head.h"

namespace space::gateway {

// The parse functions remove the bytes that they consume from the front of `input`. Pass the rest
// again in the next call.
template <bool kIsRequest>
class Http1Parser final : private boost::beast::http::basic_parser<kIsRequest> {
 public:
  explicit Http1Parser(bool answers_head_request = false);

  // Returns nullopt until the head is complete.
  Result<std::optional<Head>> ParseHead(std::string_view& input);
  // The next piece, which points into `input`. Empty at the end; nullopt if more input is needed.
  Result<std::optional<std::string_view>> ParseBody(std::string_view& input, bool input_ended);

  bool done() const { return this->is_done(); }
  // These are valid once the head is complete.
  bool is_1_1() const { return is_1_1_; }
  bool keeps_alive() const { return is_1_1_ && this->keep_alive(); }
  http::Fields TakeTrailers() { return std::move(head_.headers); }

 private:
  using Text = boost::beast::string_view;
  using Code = boost::beast::error_code;

  Result<size_t> MeasureHead(std::string_view input);
  Result<> CheckHead();

  void on_request_impl(boost::beast::http::verb, Text method, Text target, int version,
                       Code&) override;
  void on_response_impl(int status, Text, int version, Code&) override;
  void on_field_impl(boost::beast::http::field field, Text name, Text value, Code&) override;
  void on_header_impl(Code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Code&) override {}
  size_t on_body_impl(Text body, Code&) override { return (piece_ = body).size(); }
  void on_chunk_header_impl(uint64_t, Text, Code&) override {}
  size_t on_chunk_body_impl(uint64_t, Text body, Code&) override { return (piece_ = body).size(); }
  void on_finish_impl(Code&) override {}

  Head head_;
  size_t measured_ = 0;
  bool is_1_1_ = false;
  size_t hosts_ = 0;
  size_t framings_ = 0;  // Content-Length and Transfer-Encoding headers.
  bool odd_framing_ = false;
  std::string_view piece_;
};

}  // namespace space::gateway
