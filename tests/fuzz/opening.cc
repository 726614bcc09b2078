// What a guest sends first, before any policy applies.
//
//   g BYTES   more of a TCP connection's start
//   d BYTES   a datagram to port 53
//   r BYTES   a resolver's reply, for the queries that follow
//   u BYTES   a datagram from an upstream
//   b BYTES   the same, and more of the connection, with BYTES 500 times over
#include <netinet/ip.h>

#include <cstring>

#include "fuzz/targets.h"
#include "gateway/dns.h"
#include "gateway/packets.h"
#include "gateway/sniff.h"
#include "gateway/stand_ins.h"
#include "policy/destination.h"

namespace space::fuzz {
namespace {

constexpr policy::Endpoint kPeer = {policy::Address::FromV4(0xcb00'7101), 53};

class Start {
 public:
  void Add(std::string_view more) {
    bytes_ += more;
    const gateway::Opening opening = gateway::Classify(bytes_);
    Require(opening_ == gateway::Opening::kUndecided || opening_ == opening,
            "more bytes never change what a connection is");
    opening_ = opening;
    const std::optional<std::string> name = gateway::ReadServerName(bytes_).value_or(std::nullopt);
    Require(!name_ || name_ == name, "more bytes never change the server name");
    name_ = name;
  }

  std::string Report() const {
    return StrCat("opening ", static_cast<int>(opening_), ", name ", name_.value_or("unknown"));
  }

 private:
  std::string bytes_;
  gateway::Opening opening_ = gateway::Opening::kUndecided;
  std::optional<std::string> name_;
};

void CheckPackets(std::string_view data) {
  std::string whole;
  bool more = false;
  for (const std::string& packet : gateway::UdpPackets(kPeer, 1024, data, 1)) {
    iphdr header{};
    Require(packet.size() > sizeof(header) && packet.size() <= 1500, "a packet fits the link");
    std::memcpy(&header, packet.data(), sizeof(header));
    Require(ntohs(header.tot_len) == packet.size(), "a packet states its size");
    Require((ntohs(header.frag_off) & IP_OFFMASK) * 8U == whole.size(), "fragments join up");
    more = (ntohs(header.frag_off) & IP_MF) != 0;
    whole += packet.substr(sizeof(header));
  }
  Require(data.size() > 65507 ? whole.empty() : !more && whole.substr(8) == data,
          "a datagram arrives whole or not at all");
}

std::string Ask(std::string_view message, const std::string& resolved) {
  const std::optional<gateway::DnsQuery> query = gateway::DnsQuery::Parse(message);
  if (!query) return "no reply\n";
  const std::string& name = query->name();
  Require(policy::ParseName(name).value_or("") == name, "only valid names are looked up");
  gateway::DnsAnswer answer{.address = gateway::StandIns().For(name)};
  if (name.starts_with('x')) answer.status = gateway::DnsAnswer::Status::kNoSuchName;
  if (!policy::NameOf(query->type()).empty()) answer.resolved = resolved;
  const std::string reply = query->Reply(answer, gateway::kLargestDnsDatagram);
  if (reply.empty()) return "no reply\n";
  Require(reply.size() <= gateway::kLargestDnsDatagram, "a reply fits its limit");
  Require(reply.starts_with(message.substr(0, 2)), "a reply has its query's id");
  Require(reply.substr(8, 4) == std::string(4, '\0'), "a reply has nothing after its answers");
  Require(!gateway::DnsQuery::Parse(reply), "a reply is never answered");
  CheckPackets(reply);
  return StrCat("asked ", name, ", rcode ", reply[3] & 15, ", answers ", +reply[7], ", targets ",
                Join(gateway::ServiceTargets(answer.resolved), " "), '\n');
}

}  // namespace

std::string Opening(const Script& script) {
  Start start;
  std::string report;
  std::string resolved;
  bool grown = false;
  for (const auto& [op, bytes] : script) {
    if (op == 'g') {
      const size_t singly = std::min<size_t>(bytes.size(), grown ? 0 : 6);
      for (size_t i = 0; i < singly; ++i) start.Add(bytes.substr(i, 1));
      start.Add(bytes.substr(singly));
    }
    if (op == 'd') report += Ask(bytes, resolved);
    if (op == 'r') resolved = bytes;
    if (op == 'u') CheckPackets(bytes);
    if (op == 'b' && !std::exchange(grown, true)) {
      std::string many;
      for (int i = 0; i < 500; ++i) many.append(bytes, 0, 140);
      CheckPackets(many);
      start.Add(many);
    }
  }
  return report + start.Report();
}

}  // namespace space::fuzz
