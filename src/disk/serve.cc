#include "disk/serve.h"

#include <poll.h>
#include <sys/socket.h>

#include "disk/fuse_file.h"
#include "disk/protocol.h"
#include "wire/packet.h"

namespace space::disk {
namespace {

class Loop {
 public:
  Loop(Fd device, Fd listener, TrackedDisk* disk)
      : disk_(disk), file_(std::move(device), disk), listener_(std::move(listener)) {}

  Result<> Run() {
    for (std::vector<pollfd> events;;) {
      if (disk_->is_broken()) return disk_->Flush();
      events = {{file_.device(), POLLIN}, {listener_.get(), POLLIN}};
      for (const Client& client : clients_) events.push_back({client.socket.get(), POLLIN});
      if (poll(events.data(), events.size(), disk_->copy_outcome() ? -1 : 0) < 0) continue;
      if (events[0].revents != 0) TRY(file_.ServeOne());
      disk_->ContinueCopy();
      for (size_t i = 0; i < clients_.size(); ++i) {
        if (events[2 + i].revents != 0) Receive(&clients_[i]);
        AnswerIfDue(&clients_[i]);
      }
      std::erase_if(clients_, [](const Client& each) { return !each.socket; });
      if (events[1].revents == 0) continue;
      if (Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK)); socket)
        clients_.push_back({std::move(socket)});
    }
  }

 private:
  struct Client {
    Fd socket;
    uint8_t awaits = 0;  // The kOp of its open request.
    bool was_told = false;
  };

  void Receive(Client* client) {
    Result<SocketMessage> message = ReceiveMessage(client->socket.get(), kMaxMessageBytes);
    if (!message || message->data.empty()) return client->socket.Reset();
    const auto op = static_cast<uint8_t>(message->data.front());
    if (op == AwaitWanted::kOp || op == AwaitCopy::kOp) {
      client->awaits = op;
      return;
    }
    message->fds.resize(1);
    Send(client, Do(op, std::string_view(message->data).substr(1), std::move(message->fds[0])));
  }

  Result<> Do(uint8_t op, std::string_view payload, Fd file) {
    switch (op) {
      case Supply::kOp: {
        TRY_ASSIGN(Supply supply, wire::Decode<Supply>(payload));
        const Result<> supplied = disk_->Supply({std::move(file), std::move(supply.extents)});
        file_.ServeWaiting();
        return supplied;
      }
      case Flush::kOp: return disk_->FlushSupplied();
      case TakeWrites::kOp: return disk_->TakeWrites(file);
      case BeginCopy::kOp: {
        TRY_ASSIGN(const BeginCopy copy, wire::Decode<BeginCopy>(payload));
        return disk_->BeginCopy(std::move(file), copy.only_writes);
      }
      default: return MakeError(ErrorKind::kUnsupported, "unknown request");
    }
  }

  void AnswerIfDue(Client* client) {
    if (const auto& outcome = disk_->copy_outcome(); client->awaits == AwaitCopy::kOp && outcome)
      return Send(client, *outcome);
    if (client->awaits != AwaitWanted::kOp) return;
    std::vector<Extent> wanted = file_.TakeWanted(!std::exchange(client->was_told, true));
    if (!wanted.empty()) Send(client, wire::MakeReply<AwaitWanted::Reply>({{std::move(wanted)}}));
  }

  static void Send(Client* client, const Result<>& outcome) {
    Send(client, outcome ? wire::MakeReply<Done>(Done{}) : wire::ErrorReply(outcome.error()));
  }
  static void Send(Client* client, const wire::Frame& reply) {
    client->awaits = 0;
    if (!SendMessage(client->socket.get(), wire::ReplyPacket(reply), {})) client->socket.Reset();
  }

  TrackedDisk* disk_;
  FuseFile file_;
  Fd listener_;
  std::vector<Client> clients_;
};

}  // namespace

Result<> Serve(Fd device, Fd listener, TrackedDisk* disk) {
  return Loop(std::move(device), std::move(listener), disk).Run();
}

}  // namespace space::disk
