// Addresses, names and destinations. These are pure functions: nothing is sent anywhere.
#include "policy/address.h"

#include "policy/destination.h"
#include "policy/reserved.h"
#include "support/property.h"
#include "support/results.h"

namespace space::policy {
namespace {

Address At(std::string_view text) { return Address::Parse(text).value(); }
Range Within(std::string_view text) { return Must(Range::Parse(text)); }
Destination To(std::string_view text) { return Must(Destination::Parse(text)); }

Address AnyAddress() {
  return AnyBelow(2) == 0 ? Address::FromV4(AnyBelow(1ULL << 32))
                          : Address{AnyBelow(UINT64_MAX), AnyBelow(UINT64_MAX)};
}

// Itself, NAT64 and 6to4.
std::vector<Address> WaysTo(Address v4) {
  const uint64_t number = v4.v4();
  return {v4, {At("64:ff9b::").high, number}, {At("2002::").high | number << 16, 1}};
}

TEST(Address, HasOneValueForEachSpelling) {
  EXPECT_EQ(At("::ffff:10.1.2.3"), At("10.1.2.3"));
  EXPECT_EQ(At("0:0:0:0:0:FFFF:a01:203").ToString(), "10.1.2.3");
  EXPECT_EQ(At("2001:DB8:0::1").ToString(), "2001:db8::1");
  for (const char* text : {"", "127.1", "2130706433", "0x7f.0.0.1", "010.0.0.1", "1.2.3.256",
                           "1.2.3.4.", " 1.2.3.4", "[::1]", "fe80::1%eth0", "1::2::3"}) {
    EXPECT_EQ(Address::Parse(text), std::nullopt) << text;
  }
  EXPECT_EQ(Address::Parse(StrCat("1.2.3.4", '\0', "x")), std::nullopt);
}

RC_GTEST_PROP(Address, SurvivesTextAndSockets, ()) {
  const Endpoint endpoint{AnyAddress(), static_cast<uint16_t>(AnyBelow(65536))};
  RC_ASSERT(At(endpoint.address.ToString()) == endpoint.address);
  sockaddr_storage storage{};
  endpoint.Fill(&storage);
  RC_ASSERT(Endpoint::From(reinterpret_cast<const sockaddr*>(&storage)) == endpoint);
}

TEST(Range, HoldsOnlyItsOwnFamily) {
  EXPECT_EQ(Within("10.1.2.3/8").ToString(), "10.0.0.0/8");
  EXPECT_EQ(Within("::ffff:10.0.0.0/104"), Within("10.0.0.0/8"));
  EXPECT_TRUE(Within("10.0.0.0/8").Contains(At("10.255.255.255")));
  EXPECT_FALSE(Within("10.0.0.0/8").Contains(At("11.0.0.0")));
  EXPECT_FALSE(Within("::/0").Contains(At("1.2.3.4")));
  EXPECT_FALSE(Within("0.0.0.0/0").Contains(At("2001:db8::1")));
  for (const char* text :
       {"1.2.3.4/33", "::/129", "1.2.3.4/", "1.2.3.4/-1", "1.2.3.4/264", "/8", "10/8", "a.test"}) {
    EXPECT_THAT(Range::Parse(text), Fails(kInvalid, text));
  }
}

RC_GTEST_PROP(Range, HoldsTheAddressThatItWasWrittenWith, ()) {
  const Address address = AnyAddress();
  const Range range = Within(StrCat(address.ToString(), '/', AnyBelow(address.is_v4() ? 33 : 129)));
  RC_ASSERT(range.Contains(address));
  RC_ASSERT(Within(range.ToString()) == range);
}

TEST(Reach, ReservedIpv4IsPrivateInEverySpelling) {
  for (const char* text :
       {"0.0.0.0",        "0.1.2.3",         "10.0.0.1",      "100.64.0.0",      "100.100.100.200",
        "127.0.0.1",      "127.255.255.254", "168.63.129.16", "169.254.169.254", "169.254.0.22",
        "172.16.0.0",     "172.31.255.255",  "192.0.0.192",   "192.88.99.1",     "192.168.1.1",
        "198.18.0.1",     "198.19.255.255",  "224.0.0.1",     "239.255.255.250", "240.0.0.1",
        "255.255.255.255"}) {
    std::vector<Address> spellings = WaysTo(At(text));
    // Mapped, compatible, translated and local NAT64, and Teredo's server and client.
    for (const char* prefix : {"::ffff:", "::", "::ffff:0:", "64:ff9b:1::"})
      spellings.push_back(At(StrCat(prefix, text)));
    spellings.push_back({At("2001::").high | At(text).v4(), 1});
    spellings.push_back({At("2001:0:cb00:7101::").high, ~At(text).v4()});
    for (const Address& each : spellings)
      EXPECT_EQ(ReachOf(each, {}), Reach::kPrivate) << text << " as " << each.ToString();
  }
}

TEST(Reach, ReservedIpv6IsPrivate) {
  for (const char* text :
       {"::", "::1", "fe80::1", "fec0::1", "fc00::1", "fd00:ec2::254", "ff02::1", "100::1"}) {
    EXPECT_EQ(ReachOf(At(text), {}), Reach::kPrivate) << text;
  }
}

TEST(Reach, TheNeighboursOfReservedRangesArePublic) {
  for (const char* text : {"1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0",
                           "128.0.0.0", "169.255.0.0", "172.15.255.255", "172.32.0.0",
                           "192.169.0.0", "198.20.0.0", "223.255.255.255"}) {
    for (const Address& each : WaysTo(At(text)))
      EXPECT_EQ(ReachOf(each, {}), Reach::kPublic) << each.ToString();
  }
  EXPECT_EQ(ReachOf(At("2001:200::1"), {}), Reach::kPublic);
}

TEST(Reach, GkesServicesArePrivate) {
  for (const char* text :
       {"34.118.224.1", "34.118.239.255", "64:ff9b::34.118.224.1", "2600:2d00:0:4::1"})
    EXPECT_EQ(ReachOf(At(text), {}), Reach::kPrivate) << text;
  for (const char* text : {"34.118.223.255", "34.118.240.0", "2600:2d00:0:5::1"})
    EXPECT_EQ(ReachOf(At(text), {}), Reach::kPublic) << text;
}

TEST(Reach, TheOperatorCanMakeMorePrivateAndStillListAHostThere) {
  const std::vector<Range> more = {Within("203.0.113.0/24"), Within("2001:db8::/48")};
  for (const Address& each : WaysTo(At("203.0.113.9"))) {
    EXPECT_EQ(ReachOf(each, {}, more), Reach::kPrivate) << each.ToString();
    EXPECT_EQ(ReachOf(each, {Within("203.0.113.9")}, more), Reach::kListed) << each.ToString();
  }
  EXPECT_EQ(ReachOf(At("2001:db8::1"), {}, more), Reach::kPrivate);
  EXPECT_EQ(ReachOf(At("2001:db8:1::1"), {}, more), Reach::kPublic);
  EXPECT_EQ(ReachOf(At("64:ff9b::192.0.2.1"), {}, {Within("64:ff9b::/96")}), Reach::kPrivate);
}

TEST(Reach, AnIpv6NetworkIsASlash56) {
  EXPECT_TRUE(ShareANetwork(At("2001:db8:1:2ff::1"), At("2001:db8:1:200::9")));
  EXPECT_FALSE(ShareANetwork(At("2001:db8:1:300::1"), At("2001:db8:1:200::9")));
  EXPECT_FALSE(ShareANetwork(At("192.0.2.1"), At("192.0.2.2")));
}

TEST(Reach, TheOperatorCanListAnyOneHost) {
  const std::vector<Range> some = {Within("10.1.2.0/24"), Within("fd00::/64")};
  for (const Address& each : WaysTo(At("10.1.2.3"))) EXPECT_EQ(ReachOf(each, some), Reach::kListed);
  EXPECT_EQ(ReachOf(At("fd00::1"), some), Reach::kListed);
  EXPECT_EQ(ReachOf(At("10.1.3.0"), some), Reach::kPrivate);
  EXPECT_EQ(ReachOf(At("64:ff9b::10.0.0.1"), {Within("::/0")}), Reach::kPrivate);
  for (const char* text : {"0.0.0.0", "::", "224.0.0.1", "255.255.255.255", "ff02::1"})
    EXPECT_EQ(ReachOf(At(text), {Within("0.0.0.0/0"), Within("::/0")}), Reach::kPrivate) << text;
}

TEST(Name, IsPutInOneForm) {
  EXPECT_EQ(Must(ParseName("API.Example.com.")), "api.example.com");
  EXPECT_THAT(ParseName("_a.xn--bcher-kva.1x"), IsOk());
  EXPECT_THAT(ParseName(std::string(63, 'a') + ".test"), IsOk());
}

TEST(Name, EachRefusalSaysWhatToWrite) {
  const std::string label(63, 'a');
  const std::pair<std::string, std::string> cases[] = {
      {"https://a.test", "no scheme or path"},
      {"a.test/x", "no scheme or path"},
      {"bücher.test", "xn--"},
      {"*.a.test", "wildcard"},
      {"a.test:443", "only letters"},
      {"a.test\r", "only letters"},
      {StrCat("a.test", '\0', ".b.test"), "only letters"},
      {"", "two labels"},
      {"localhost.", "two labels"},
      {"a..test", "1 to 63"},
      {"a.test..", "1 to 63"},
      {label + "a.test", "1 to 63"},
      {Join({label, label, label, label}, "."), "253"},
      {"127.1", "like an address"},
      {"0x7f.0X1", "like an address"}};
  for (const auto& [text, advice] : cases) EXPECT_THAT(ParseName(text), Fails(kInvalid, advice));
}

TEST(Destination, ReadsWhatItWrites) {
  for (const char* text : {"a.test", "*.a.test:8443", "10.0.0.0/8", "10.0.0.1/32:22",
                           "[2001:db8::/32]", "[::1/128]:65535"}) {
    EXPECT_EQ(To(text).ToString(), text);
  }
  EXPECT_TRUE(To("2001:db8::443").ports.empty());
  EXPECT_EQ(To("A.Test.:1"), To("a.test:1"));
  for (const char* text : {"a.test:0", "a.test:65536", "a.test:", ":80", "*", "*.test", "a.*.test",
                           "*a.b.test", "http://a.test:80", "10.0.0.0/40"}) {
    EXPECT_THAT(Destination::Parse(text), Fails(kInvalid)) << text;
  }
  EXPECT_THAT(Destination::ParseHost("10.0.0.1"), Fails(kInvalid, "a name is needed"));
}

TEST(Destination, AWildcardIsAnyDepthButNotTheNameItself) {
  for (const char* name : {"b.a.test", "c.b.a.test"}) EXPECT_TRUE(To("*.a.test").HasName(name));
  for (const char* name : {"a.test", "ba.test", "b.a.test.evil.test", ""})
    EXPECT_FALSE(To("*.a.test").HasName(name)) << name;
  EXPECT_FALSE(To("a.test").HasName("b.a.test"));
  EXPECT_FALSE(To("0.0.0.0/0").HasName(""));
}

TEST(Destination, CoversExactlyWhatItHasAllOf) {
  std::vector<Destination> all;
  for (const char* host : {"a.test", "*.a.test", "b.a.test", "*.b.a.test", "ba.test"}) {
    for (const char* port : {"", ":1", ":2"}) all.push_back(To(StrCat(host, port)));
  }
  for (const Destination& wide : all) {
    for (const Destination& narrow : all) {
      bool has_all = true;
      for (const char* name : {"a.test", "b.a.test", "c.a.test", "c.b.a.test", "ba.test"}) {
        for (const uint16_t port : {1, 2, 3})
          has_all &= !AnyHas({narrow}, name, port) || AnyHas({wide}, name, port);
      }
      EXPECT_EQ(wide.Covers(narrow), has_all) << wide.ToString() << ' ' << narrow.ToString();
    }
  }
}

}  // namespace
}  // namespace space::policy
