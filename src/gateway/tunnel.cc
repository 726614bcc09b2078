#include "gateway/tunnel.h"

#include "gateway/common/refusal.h"
#include "gateway/sniff.h"

namespace space::gateway {

Tunnel::Tunnel(Client* client, Line* upstream, Log::Flow* flow, Redactor redactor)
    : client_(client),
      upstream_(upstream),
      flow_(flow),
      redactor_(std::move(redactor)),
      receiving_(client->gateway->executor) {
  receiving_.Spawn(CutIfFailed(Receive()));
}

Task<> Tunnel::Run(bool unclassified) {
  co_await CutIfFailed(Send(unclassified));
  co_await receiving_.Join();
}

Task<> Tunnel::Abandon() {
  abandoned_ = true;
  upstream_->Close();
  co_await receiving_.Join();
}

// A reset is how many programs end a connection, so it is passed on and not logged.
Task<> Tunnel::CutIfFailed(Async<> direction) {
  const Result<> outcome = co_await std::move(direction);
  if (outcome || abandoned_) co_return;
  if (!RuleOf(outcome.error()).empty()) flow_->Fail(outcome.error());
  client_->Cut();
}

Async<> Tunnel::Send(bool unclassified) {
  std::string first_bytes;
  for (Input& input = client_->line.input();;) {
    const std::string_view bytes = input.view();
    if (unclassified) {
      const Opening opening = Classify(first_bytes += bytes);
      unclassified = opening == Opening::kUndecided;
      if (!unclassified && opening != Opening::kOther)
        co_return Malformed("its start came too slowly");
    }
    input.Consume(bytes.size());
    flow_->tally.bytes_sent += bytes.size();
    CO_TRY(co_await upstream_->Write(bytes));
    if (input.ended()) break;
    CO_TRY(co_await input.Fill(kNever));
  }
  co_await upstream_->Finish();
  co_return Ok();
}

Async<> Tunnel::Receive() {
  for (Input& input = upstream_->input();;) {
    const std::string_view bytes = input.view();
    input.Consume(bytes.size());
    upstream_spoke_ |= !bytes.empty() || input.ended();
    flow_->tally.bytes_received += bytes.size();
    CO_TRY(co_await client_->line.Write(redactor_.Feed(bytes)));
    if (input.ended()) break;
    CO_TRY(co_await input.Fill(kNever));
  }
  CO_TRY(co_await client_->line.Write(redactor_.Finish()));
  co_await client_->line.Finish();
  co_return Ok();
}

}  // namespace space::gateway
