#include "dialer/dialer.h"

#include "dialer/dial.h"
#include "io/link.h"

namespace space::dialer {
namespace {

// Concurrent dials for one sandbox. Further requests wait in its gateway's socket.
constexpr size_t kDialsPerSandbox = 64;
// Long enough for the attempts that were waiting to be dialled.
constexpr Duration kApprovalLasts = 30s;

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
    std::map<std::pair<std::string, uint16_t>, Deadline> approved;

    bool IsApproved(const Dial& dial) const {
      const auto found =
          approved.find({dial.name.empty() ? dial.address.ToString() : dial.name, dial.port});
      return found != approved.end() && !Passed(found->second);
    }
  };

  Result<Done> Note(const Approve& approval) {
    const auto known = sandboxes_.find(approval.vm);
    if (known == sandboxes_.end()) return MakeError(ErrorKind::kNotFound, "no such gateway");
    auto& approved = known->second->approved;
    std::erase_if(approved, [](const auto& each) { return Passed(each.second); });
    approved[{approval.host, approval.port}] = After(kApprovalLasts);
    return Done{};
  }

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
    if (request.frame.type == Approve::kOp) {
      TRY_ASSIGN(const Approve approval, wire::Decode<Approve>(request.frame.payload));
      return Note(approval);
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
      if (!message || !(Begin<Dial>(sandbox, message->frame, turn) ||
                        Begin<LookUp>(sandbox, message->frame, turn) ||
                        Begin<CheckPublic>(sandbox, message->frame, turn))) {
        break;
      }
    }
    sandbox->gateway.Close();
    const auto known = sandboxes_.find(vm);
    if (known != sandboxes_.end() && known->second == sandbox) sandboxes_.erase(known);
  }

  // False if the frame is not such a request.
  template <typename Request>
  bool Begin(const std::shared_ptr<Sandbox>& sandbox, const wire::Frame& frame,
             const Semaphore::Permit& turn) {
    if (frame.type != Request::kOp) return false;
    Result<Request> request = wire::Decode<Request>(frame.payload);
    if (request) tasks_.Spawn(AnswerGateway(sandbox, frame.call, std::move(*request), turn));
    return request.has_value();
  }

  Task<> AnswerGateway(std::shared_ptr<Sandbox> sandbox, uint32_t call, LookUp request,
                       Semaphore::Permit turn) {
    Result<Records> found = Records{std::string(kLeaseRule)};
    if (!Passed(lease_end_))
      found = co_await LookUpFor(&settings_, &sandbox->policy, std::move(request));
    std::ignore = co_await sandbox->gateway.Reply(call, found);
    turn.reset();
  }

  Task<> AnswerGateway(std::shared_ptr<Sandbox> sandbox, uint32_t call, CheckPublic request,
                       Semaphore::Permit turn) {
    // Only a sandbox that asks has any use for knowing the host's addresses.
    const bool is_public =
        sandbox->policy.ask_ms > 0 && IsPublic(settings_, {request.address, request.port});
    std::ignore =
        co_await sandbox->gateway.Reply<Dialled>(call, Dialled{is_public ? "" : "private"});
    turn.reset();
  }

  Task<> AnswerGateway(std::shared_ptr<Sandbox> sandbox, uint32_t call, Dial request,
                       Semaphore::Permit turn) {
    Result<Connection> made;
    const bool approved = sandbox->IsApproved(request);
    if (!Passed(lease_end_))
      made = co_await DialFor(&settings_, &sandbox->policy, std::move(request), approved);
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
