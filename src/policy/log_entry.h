// One line of a sandbox's network log.
#pragma once

#include <string>
#include <vector>

#include "base/enum_names.h"

namespace space::policy {

enum class Protocol : uint8_t { kDns, kHttp, kHttps, kTls, kTcp, kUdp };
inline constexpr EnumNames<Protocol, 6> kProtocols = {
    {"dns", "http", "https", "tls", "tcp", "udp"}};

// Decisions that are equal can share an entry.
struct Decision {
  Protocol protocol = Protocol::kTcp;
  std::string host;
  uint16_t port = 0;
  std::string address;
  std::string method;
  std::string path;
  uint16_t status = 0;
  bool allow = false;
  std::string rule;
  std::vector<std::string> secrets;
  std::string error;
  std::string note;  // What happened to a secret or placeholder that its user may not expect.

  auto operator<=>(const Decision&) const = default;
};

struct Tally {
  uint64_t count = 0;
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;

  Tally& operator+=(const Tally& more) {
    count += more.count;
    bytes_sent += more.bytes_sent;
    bytes_received += more.bytes_received;
    return *this;
  }
  bool operator==(const Tally&) const = default;
};

struct LogEntry {
  int64_t id = 0;
  int64_t time_micros = 0;
  Decision decision;
  Tally tally;
};

}  // namespace space::policy
