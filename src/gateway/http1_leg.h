#pragma once

#include "gateway/common/leg.h"
#include "gateway/http1_parser.h"
#include "gateway/line.h"

namespace space::gateway {

// With kReadsRequests it faces the guest. Otherwise it faces an upstream, and reads responses.
template <bool kReadsRequests>
class Http1Leg final : public Leg {
 public:
  explicit Http1Leg(Line* line) : line_(line), parser_(std::in_place) {}

  Async<Head> ReadHead() override;
  Result<std::optional<std::string_view>> ReadBody() override;
  Async<> AwaitBody() override { return line_->input().Fill(kNever); }
  http::Fields TakeTrailers() override { return parser_->TakeTrailers(); }

  void WriteHead(const Head& head) override;
  void WriteBody(std::string_view piece) override;
  void WriteEnd(const http::Fields& trailers) override;
  Async<> Flush() override;
  void Abort(Because because) override;

  bool read_all() const { return has_head_ && parser_->done(); }
  // Whether the line can carry another exchange.
  bool reusable() const { return read_all() && parser_->keeps_alive() && sent_all() && !closing_; }

 private:
  bool sent_all() const { return ended_ && out_.empty(); }

  Line* line_;
  std::optional<Http1Parser<kReadsRequests>> parser_;
  bool has_head_ = false;
  bool is_head_request_ = false;
  std::string out_;
  bool chunked_ = false;
  bool ended_ = false;
  bool closing_ = false;
};

using Http1GuestLeg = Http1Leg<true>;
using Http1UpstreamLeg = Http1Leg<false>;

}  // namespace space::gateway
