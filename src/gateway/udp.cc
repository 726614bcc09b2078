#include "gateway/udp.h"

#include <netinet/in.h>

#include <array>

#include "gateway/common/refusal.h"
#include "gateway/packets.h"

namespace space::gateway {
namespace {

constexpr size_t kLargestDatagram = 64 * kKiB;
constexpr size_t kMaxMappings = 128;
constexpr size_t kMaxEarlyDatagrams = 8;
constexpr Duration kMappingLifetime = 60s;

}  // namespace

UdpService::UdpService(Gateway* gateway, Fd from_guest, Fd to_guest)
    : gateway_(gateway),
      from_guest_(gateway->executor, std::move(from_guest)),
      to_guest_(std::move(to_guest)),
      buffer_(std::make_unique_for_overwrite<char[]>(kLargestDatagram)),
      tasks_(gateway->executor) {
  tasks_.Spawn(ReceiveAll());
}

Task<> UdpService::ReceiveAll() {
  for (;;) {
    sockaddr_in source{};
    iovec data{buffer_.get(), kLargestDatagram};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(sockaddr_in))> control{};
    msghdr message{&source, sizeof(source), &data, 1, control.data(), control.size(), 0};
    const ssize_t size = recvmsg(from_guest_.get(), &message, MSG_DONTWAIT);
    if (size < 0) {
      if (!co_await from_guest_.WaitReadable(kNever)) break;
      continue;
    }
    if (cmsghdr* header = CMSG_FIRSTHDR(&message); header && header->cmsg_type == IP_ORIGDSTADDR) {
      const auto to = policy::Endpoint::From(reinterpret_cast<sockaddr*>(CMSG_DATA(header)));
      Handle({ntohs(source.sin_port), to}, {buffer_.get(), static_cast<size_t>(size)});
    }
    co_await Yield();
  }
}

policy::Decision UdpService::Describe(const Key& key) const {
  const policy::Endpoint to = key.second;
  const std::string name = gateway_->AttemptAt(to, policy::Traffic::kUdp).name;
  return {policy::Protocol::kUdp, name.empty() ? to.address.ToString() : name, to.port};
}

void UdpService::Handle(const Key& key, std::string_view data) {
  const uint16_t port = key.second.port;
  if (port == 53) return tasks_.Spawn(AnswerDns(key, std::string(data)));
  if (port == 443 || (mappings_.size() >= kMaxMappings && !mappings_.contains(key))) {
    Log::Flow(&gateway_->log, Describe(key)).Fail(DeniedBy(port == 443 ? "quic" : "limit"));
    return Refuse(key);
  }
  if (Passed(gateway_->lease_end()) && mappings_.contains(key)) return Refuse(key);
  const auto [entry, added] = mappings_.try_emplace(key);
  Send(entry->second, data);
  if (added) tasks_.Spawn(Relay(key));
}

Task<> UdpService::AnswerDns(Key key, std::string query) {
  const std::string reply = co_await gateway_->names.Answer(std::move(query), kLargestDnsDatagram);
  if (!reply.empty()) Reply(key, reply);
}

// A datagram that does not fit in the buffer is dropped, as on any network.
void UdpService::Send(Mapping& mapping, std::string_view data) {
  mapping.last_active = After(0ms);
  if (!mapping.socket) {
    if (mapping.early.size() < kMaxEarlyDatagrams) mapping.early.emplace_back(data);
  } else if (send(mapping.socket->get(), data.data(), data.size(), MSG_DONTWAIT) >= 0) {
    mapping.flow->tally.bytes_sent += data.size();
  }
}

Async<> UdpService::Connect(Mapping* mapping, Grant* grant) {
  CO_TRY(grant->Check());
  policy::Attempt asked = grant->asked;
  CO_TRY_ASSIGN(Gateway::Dialled dialled, co_await gateway_->Dial(asked, !asked.name.empty()));
  asked.address = grant->dialled = dialled.address;
  CO_TRY(grant->Check());
  mapping->flow->Allow(gateway_->policy().Decide(asked).rule);
  mapping->flow->decision.address = dialled.address.value_or(policy::Address()).ToString();
  mapping->socket.emplace(gateway_->executor, std::move(dialled.socket));
  for (const std::string& data : std::exchange(mapping->early, {})) Send(*mapping, data);
  co_return Ok();
}

Task<> UdpService::Relay(Key key) {
  Mapping& mapping = mappings_[key];
  ++gateway_->counters.udp_active;
  Log::Flow flow(&gateway_->log, Describe(key));
  policy::Attempt asked = gateway_->AttemptAt(key.second, policy::Traffic::kUdp);
  const bool by_name = !asked.name.empty();
  Grant grant(gateway_, std::move(asked), by_name, [&mapping] {
    if (mapping.socket) mapping.socket->Close();
  });
  grant.flow = mapping.flow = &flow;
  if (const Result<> connected = co_await Connect(&mapping, &grant); !connected) {
    flow.Fail(RuleOf(connected.error()).empty() ? DeniedBy("udp") : connected.error());
    Refuse(key);
  }
  while (mapping.socket && mapping.socket->get() >= 0 &&
         !Passed(mapping.last_active + kMappingLifetime)) {
    const ssize_t size = recv(mapping.socket->get(), buffer_.get(), kLargestDatagram, MSG_DONTWAIT);
    if (size >= 0) {
      flow.tally.bytes_received += size;
      mapping.last_active = After(0ms);
      Reply(key, {buffer_.get(), static_cast<size_t>(size)});
      co_await Yield();
    } else if (errno == EAGAIN) {
      std::ignore = co_await mapping.socket->WaitReadable(mapping.last_active + kMappingLifetime);
    } else {
      Refuse(key);
      break;
    }
  }
  --gateway_->counters.udp_active;
  mappings_.erase(key);
}

void UdpService::Reply(const Key& key, std::string_view data) {
  last_packet_id_ = last_packet_id_ % UINT16_MAX + 1;
  for (const std::string& packet : UdpPackets(key.second, key.first, data, last_packet_id_))
    send(to_guest_.get(), packet.data(), packet.size(), MSG_DONTWAIT);
}

void UdpService::Refuse(const Key& key) {
  const std::string packet = PortUnreachablePacket(key.second, key.first);
  send(to_guest_.get(), packet.data(), packet.size(), MSG_DONTWAIT);
}

}  // namespace space::gateway
