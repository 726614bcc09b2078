#include "dialer/dialer.h"

#include "dialer/dial.h"
#include "io/link.h"

namespace space::dialer {
namespace {

// Concurrent dials for one sandbox. Further requests wait in its gateway's socket.
constexpr size_t kDialsPerSandbox = 64;

std::vector<int> Attached(const Fd& socket) {
  return socket ? std::vector{socket.get()} : std::vector<int>();
}

class Dialer {
 public:
  Dialer(const Executor& executor, Fd server)
      : executor_(executor), server_(executor, std::move(server)), tasks_(executor) {}

  Task<> Run() {
    while (Result<Link::Message> request = co_await server_.Receive()) {
      if (request->frame.type == DialForServer::kOp) {
        tasks_.Spawn(AnswerServer(std::move(request->frame)));
      } else {
        std::ignore = co_await server_.Reply(request->frame.call, Apply(*request));
      }
    }
    co_await tasks_.Join();
  }

 private:
  struct Sandbox {
    Link gateway;
    policy::Policy policy;
    Semaphore dialling{kDialsPerSandbox};
  };

  Result<Done> Apply(Link::Message& request) {
    if (request.frame.type == Settings::kOp) {
      TRY_ASSIGN(settings_, wire::Decode<Settings>(request.frame.payload));
      TRY(CheckVersion(settings_.version));
      return Done{};
    }
    if (request.frame.type == Lease::kOp) {
      TRY_ASSIGN(const Lease lease, wire::Decode<Lease>(request.frame.payload));
      lease_end_ = lease.end();
      return Done{};
    }
    TRY_ASSIGN(const Admit admit, wire::Decode<Admit>(request.frame.payload));
    TRY_ASSIGN(const std::string encoded, ReadAttached(request));
    TRY_ASSIGN(policy::Policy policy, wire::Decode<policy::Policy>(encoded));
    const auto known = sandboxes_.find(admit.vm);
    if (request.fds.size() < 2) {
      if (known == sandboxes_.end()) return MakeError(ErrorKind::kNotFound, "no such gateway");
      known->second->policy = std::move(policy);
      return Done{};
    }
    if (known != sandboxes_.end()) known->second->gateway.Close();
    const std::shared_ptr<Sandbox> sandbox(
        new Sandbox{Link(executor_, std::move(request.fds[1])), std::move(policy)});
    sandboxes_[admit.vm] = sandbox;
    tasks_.Spawn(Serve(admit.vm, sandbox));
    return Done{};
  }

  Task<> AnswerServer(wire::Frame frame) {
    const auto request = wire::Decode<DialForServer>(frame.payload).value_or(DialForServer());
    const Result<Fd> socket =
        co_await (request.for_user ? DialPublic(&settings_, request.host, request.port)
                                   : DialUnchecked(request.host, request.port));
    std::ignore = co_await (socket ? server_.Reply<Done>(frame.call, Done{}, Attached(*socket))
                                   : server_.Reply<Done>(frame.call, socket.error()));
  }

  Task<> Serve(std::string vm, std::shared_ptr<Sandbox> sandbox) {
    for (;;) {
      Semaphore::Permit turn = co_await sandbox->dialling.Acquire(kNever);
      const Result<Link::Message> message = co_await sandbox->gateway.Receive();
      if (!message || message->frame.type != Dial::kOp) break;
      Result<Dial> request = wire::Decode<Dial>(message->frame.payload);
      if (!request) break;
      tasks_.Spawn(
          AnswerGateway(sandbox, message->frame.call, std::move(*request), std::move(turn)));
    }
    sandbox->gateway.Close();
    const auto known = sandboxes_.find(vm);
    if (known != sandboxes_.end() && known->second == sandbox) sandboxes_.erase(known);
  }

  Task<> AnswerGateway(std::shared_ptr<Sandbox> sandbox, uint32_t call, Dial request,
                       Semaphore::Permit turn) {
    Result<Connection> made;
    if (!Passed(lease_end_))
      made = co_await DialFor(&settings_, &sandbox->policy, std::move(request));
    if (Passed(lease_end_)) made = Connection{{std::string(kLeaseRule)}};
    Link& gateway = sandbox->gateway;
    std::ignore =
        co_await (made ? gateway.Reply<Dialled>(call, made->outcome, Attached(made->socket))
                       : gateway.Reply<Dialled>(call, made.error()));
    turn.reset();
  }

  Executor executor_;
  Link server_;
  Settings settings_;
  Deadline lease_end_ = kNever;
  std::map<std::string, std::shared_ptr<Sandbox>> sandboxes_;
  TaskGroup tasks_;
};

}  // namespace

Async<> RunDialer(Executor executor, Fd server) {
  Dialer dialer(executor, std::move(server));
  co_await dialer.Run();
  co_return Ok();
}

}  // namespace space::dialer
