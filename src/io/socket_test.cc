#include "io/socket.h"

#include "support/results.h"

namespace space {
namespace {

TEST(HostPort, ParsesWhatItPrints) {
  for (const char* text : {"127.0.0.1:7878", "localhost:0", "[::1]:65535"}) {
    EXPECT_EQ(Must(HostPort::Parse(text)).ToString(), text);
  }
  const HostPort address = Must(HostPort::Parse("[::1]:80"));
  EXPECT_EQ(address.host, "::1");
  EXPECT_EQ(address.port, 80);
}

TEST(HostPort, NeedsBothParts) {
  for (const char* text : {"", "7878", ":7878", "host", "host:", "host:65536", "host:-1",
                           "host:http", "[::1]", "[]:80", "http://host:80"}) {
    EXPECT_THAT(HostPort::Parse(text), Fails(ErrorKind::kInvalid, Quote(text)));
  }
}

}  // namespace
}  // namespace space
