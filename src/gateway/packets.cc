#include "gateway/packets.h"

#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>

#include "base/guest_link.h"

namespace space::gateway {
namespace {

constexpr size_t kFragmentBytes = 1500 - sizeof(iphdr);

template <typename Header>
std::string BytesOf(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof(header)};
}

// The kernel fills in the checksum of a packet's own header.
std::string IpPacket(uint8_t protocol, uint32_t from, uint32_t to, std::string_view payload,
                     uint16_t id = 0, uint16_t fragment = 0) {
  iphdr header{.ihl = 5,
               .version = 4,
               .tot_len = htons(sizeof(iphdr) + payload.size()),
               .id = htons(id),
               .frag_off = htons(fragment),
               .ttl = 64,
               .protocol = protocol};
  header.saddr = htonl(from);
  header.daddr = htonl(to);
  return BytesOf(header).append(payload);
}

// The checksum is left zero, which IPv4 allows for UDP.
std::string UdpHeader(uint16_t from, uint16_t to, size_t data_bytes) {
  return BytesOf(std::array{htons(from), htons(to), htons(sizeof(udphdr) + data_bytes), htons(0)});
}

// The Internet checksum (RFC 1071). `bytes` must have an even length.
uint16_t Checksum(std::string_view bytes) {
  uint32_t sum = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    sum += static_cast<uint8_t>(bytes[i]) << (i % 2 == 0 ? 8 : 0);
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return htons(~sum);
}

}  // namespace

std::vector<std::string> UdpPackets(policy::Endpoint from, uint16_t guest_port,
                                    std::string_view data, uint16_t id) {
  const std::string datagram = UdpHeader(from.port, guest_port, data.size()).append(data);
  std::vector<std::string> packets;
  if (datagram.size() + sizeof(iphdr) > IP_MAXPACKET) return packets;
  for (size_t at = 0; at < datagram.size(); at += kFragmentBytes) {
    const bool more = at + kFragmentBytes < datagram.size();
    packets.push_back(IpPacket(IPPROTO_UDP, from.address.v4(), kGuestAddress,
                               std::string_view(datagram).substr(at, kFragmentBytes), id,
                               at / 8 | (more ? IP_MF : 0)));
  }
  return packets;
}

std::string PortUnreachablePacket(policy::Endpoint to, uint16_t guest_port) {
  const std::string quoted =
      IpPacket(IPPROTO_UDP, kGuestAddress, to.address.v4(), UdpHeader(guest_port, to.port, 0));
  icmphdr header{.type = ICMP_DEST_UNREACH, .code = ICMP_PORT_UNREACH};
  header.checksum = Checksum(BytesOf(header) + quoted);
  return IpPacket(IPPROTO_ICMP, to.address.v4(), kGuestAddress, BytesOf(header) + quoted);
}

}  // namespace space::gateway
