#include "gateway/control.h"

#include "gateway/tcp.h"
#include "gateway/udp.h"
#include "io/socket.h"

namespace space::gateway {
namespace {

class Control {
 public:
  explicit Control(const Executor& executor) : gateway_(executor), tasks_(executor) {}

  Task<> Run(AsyncFd* listener) {
    for (;;) {
      Result<Fd> socket = co_await AcceptSocket(listener);
      if (!socket) {
        co_await Sleep(100ms);
        continue;
      }
      if (server_) server_->Close();
      server_ = std::make_shared<Link>(gateway_.executor, std::move(*socket));
      tasks_.Spawn(Serve(server_));
    }
  }

 private:
  Task<> Serve(std::shared_ptr<Link> server) {
    while (Result<Link::Message> request = co_await server->Receive()) {
      if (request->frame.type == AwaitNews::kOp) {
        tasks_.Spawn(TellNews(server, std::move(request->frame)));
        continue;
      }
      wire::Frame reply = Dispatch(*request);
      reply.call = request->frame.call;
      if (!co_await server->Send(std::move(reply))) break;
    }
    server->Close();
    if (server_ == server) server_.reset();
    gateway_.news.NotifyAll();
    gateway_.wants.NotifyAll();
  }

  Task<> TellNews(std::shared_ptr<Link> server, wire::Frame frame) {
    const bool log = wire::Decode<AwaitNews>(frame.payload).value_or(AwaitNews()).log;
    while (server == server_) {
      const News news = log ? News{.log = gateway_.log.HasNews()}
                            : News{.wanted_secrets = gateway_.keyring.TakeWants(),
                                   .token_request = gateway_.token_desk.TakeRequest()};
      if (news.log || !news.wanted_secrets.empty() || news.token_request) {
        std::ignore = co_await server->Reply<News>(frame.call, news);
        break;
      }
      co_await (log ? gateway_.news : gateway_.wants).Wait(kNever);
    }
  }

  wire::Frame Dispatch(Link::Message& message) {
    switch (message.frame.type) {
      case GetStatus::kOp: return Answer<GetStatus>(message);
      case Attach::kOp: return Answer<Attach>(message);
      case Configure::kOp: return Answer<Configure>(message);
      case TakeLog::kOp: return Answer<TakeLog>(message);
      case SupplySecret::kOp: return Answer<SupplySecret>(message);
      case TokenReply::kOp: return Answer<TokenReply>(message);
      case Lease::kOp: return Answer<Lease>(message);
      case ListQuestions::kOp: return Answer<ListQuestions>(message);
      case AnswerQuestion::kOp: return Answer<AnswerQuestion>(message);
      default: return wire::ErrorReply(MakeError(ErrorKind::kInvalid, "unknown request"));
    }
  }

  template <typename Request>
  wire::Frame Answer(Link::Message& message) {
    Result<Request> request = wire::Decode<Request>(message.frame.payload);
    if (!request) return wire::ErrorReply(request.error());
    return wire::MakeReply<typename Request::Reply>(Handle(std::move(*request), message));
  }

  Status Handle(GetStatus /*request*/, Link::Message& /*message*/) {
    Status status{kProtocolVersion, udp_.has_value(), tcp_.listening(), gateway_.counters};
    status.counters.tcp_denied = gateway_.log.tcp_denied();
    status.counters.bytes_forwarded = gateway_.log.bytes_forwarded();
    return status;
  }

  Done Handle(Attach request, Link::Message& message) {
    std::vector<Fd>& fds = message.fds;
    fds.resize(2);
    switch (request.what) {
      case Attach::What::kDatagrams:
        if (!udp_) udp_.emplace(&gateway_, std::move(fds[0]), std::move(fds[1]));
        break;
      case Attach::What::kListener: tcp_.Listen(std::move(fds[0])); break;
      case Attach::What::kDialer: gateway_.LinkToDialer(std::move(fds[0])); break;
      case Attach::What::kTrust:
        gateway_.certificates = Certificates(std::move(request.authority_pem), std::move(fds[0]));
        break;
    }
    return {};
  }

  Result<Done> Handle(Configure request, Link::Message& message) {
    TRY(dialer::CheckVersion(request.version));
    TRY_ASSIGN(const std::string encoded, ReadAttached(message));
    TRY_ASSIGN(Settings settings, wire::Decode<Settings>(encoded));
    gateway_.Configure(std::move(settings));
    if (!gateway_.policy().AllowsAnything()) tcp_.StopListening();
    return Done{};
  }

  LogBatch Handle(TakeLog request, Link::Message& /*message*/) {
    return gateway_.log.Take(request);
  }

  Done Handle(SupplySecret request, Link::Message& /*message*/) {
    gateway_.keyring.Supply(std::move(request));
    return {};
  }

  Done Handle(TokenReply request, Link::Message& /*message*/) {
    gateway_.token_desk.Answer(std::move(request));
    return {};
  }

  dialer::Done Handle(Lease request, Link::Message& /*message*/) {
    gateway_.SetLease(request.end());
    return {};
  }

  QuestionList Handle(ListQuestions /*request*/, Link::Message& /*message*/) {
    return gateway_.questions.List();
  }

  Result<Done> Handle(AnswerQuestion request, Link::Message& /*message*/) {
    TRY(gateway_.questions.Answer(request));
    return Done{};
  }

  Gateway gateway_;
  TcpService tcp_{&gateway_};
  std::optional<UdpService> udp_;
  std::shared_ptr<Link> server_;
  TaskGroup tasks_;
};

}  // namespace

Async<> RunGateway(Executor executor, Fd listener) {
  AsyncFd socket(executor, std::move(listener));
  Control control(executor);
  co_await control.Run(&socket);
  co_return Ok();
}

}  // namespace space::gateway
