// From a guest's query to the packet that answers it.
#include "gateway/dns.h"

#include <gmock/gmock.h>

#include "base/crypto.h"
#include "gateway/packets.h"
#include "gateway/stand_ins.h"
#include "policy/reserved.h"
#include "support/property.h"

namespace space::gateway {
namespace {

using namespace std::string_literals;

const policy::Endpoint kResolver = {*policy::Address::Parse("192.0.2.1"), 53};

std::string Query(const std::vector<std::string>& labels, char type = 1, char family = 1) {
  std::string query = "id\1\0\0\1\0\0\0\0\0\0"s;
  for (const std::string& label : labels) query += static_cast<char>(label.size()) + label;
  return StrCat(query, '\0', '\0', type, '\0', family);
}

class DnsTest : public testing::Test {
 protected:
  std::optional<std::string> Ask(const std::string& query) {
    const std::optional<DnsQuery> parsed = DnsQuery::Parse(query);
    if (!parsed) return std::nullopt;
    if (!parsed->name().empty()) asked_.push_back(parsed->name());
    DnsAnswer answer{.address = policy::Address::Parse("198.18.0.9"), .resolved = resolved_};
    if (parsed->name() != "a.test") answer.status = DnsAnswer::Status::kNoSuchName;
    return parsed->Reply(answer, limit_);
  }
  // The flags, and the numbers of questions and answers.
  std::string Header(const std::string& query) { return ToHex(Ask(query).value().substr(2, 6)); }

  std::vector<std::string> asked_;
  std::string resolved_;
  size_t limit_ = kLargestDnsDatagram;
};

TEST_F(DnsTest, AnswersWithTheQuestionAsItWasSpelt) {
  const std::string query = Query({"A", "tEst"});
  const std::string reply = Ask(query).value();
  EXPECT_THAT(reply, testing::StartsWith("id\x81\x80\0\1\0\1\0\0\0\0"s + query.substr(12)));
  EXPECT_THAT(ToHex(reply), testing::EndsWith("000100010000003c0004c6120009"));
  EXPECT_THAT(asked_, testing::ElementsAre("a.test"));
}

TEST_F(DnsTest, OnlyARecordsAreMadeUp) {
  for (const char type : {15, 16, 28, 33})
    EXPECT_EQ(Header(Query({"a", "test"}, type)), "818000010000");
  EXPECT_EQ(Header(Query({"b", "test"})), "818300010000");
  EXPECT_EQ(Header(Query({"a", "test"}, 1, 3)), "818400010000");
}

TEST_F(DnsTest, PassesOnOnlyTheRecordsThatWereAskedFor) {
  const std::string text = "\xc0\x0c\0\x10\0\1\0\1\0\0\0\3\2hi"s;
  const std::string address = "\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x0a\0\0\1"s;
  const std::string query = Query({"a", "test"}, 16);
  resolved_ = "xx\x81\x80\0\1\0\2\0\0\0\1"s + query.substr(12) + address + text + text;
  EXPECT_EQ(Ask(query), "id\x81\x80\0\1\0\1\0\0\0\0"s + query.substr(12) +
                            "\xc0\x0c\0\x10\0\1\0\0\0\x3c\0\3\2hi"s);
  limit_ = query.size();
  EXPECT_EQ(Header(query), "838000010000");
  resolved_.resize(30);
  EXPECT_EQ(Header(query), "818200010000");
}

TEST_F(DnsTest, LooksUpOnlyHostNames) {
  for (const std::vector<std::string>& labels :
       {std::vector<std::string>{}, {"a.test"}, {"a", "test\0"s}, {"a\n", "test"}, {"127", "1"}}) {
    EXPECT_EQ(Header(Query(labels)), "818300010000");
  }
  EXPECT_THAT(asked_, testing::IsEmpty());
}

TEST_F(DnsTest, IgnoresWhatIsNoQuery) {
  const std::string query = Query({"a", "test"});
  EXPECT_EQ(Ask(Ask(query).value()), std::nullopt);
  EXPECT_EQ(Ask(query.substr(0, 11)), std::nullopt);
  EXPECT_EQ(Ask(query.substr(0, 15)), std::nullopt);
  EXPECT_EQ(Ask(query.substr(0, 12) + "\xc0\x0c\0\1\0\1"s), std::nullopt);  // It points at itself.
  EXPECT_EQ(Header("id\1" + std::string(9, '\0')), "818100000000");
}

RC_GTEST_PROP(DnsReplies, AreBoundedWhateverTheResolverSent, ()) {
  const std::string query = Query({"a", "test"}, 33);
  const std::string record = "\xc0\x0c\0\x21\0\1\0\0\0\5\0\x0b\0\1\0\1\0\x50\2db\xc0\x0c"s;
  const uint64_t count = AnyBelow(200);
  std::string resolved = StrCat("id\x81\x80\0\1\0"s, static_cast<char>(count), query.substr(8));
  for (uint64_t i = 0; i < count; ++i) resolved += record;
  for (uint64_t left = AnyBelow(3); left > 0; --left)
    resolved[AnyBelow(resolved.size())] = static_cast<char>(AnyBelow(256));
  const std::string reply =
      DnsQuery::Parse(query).value().Reply({.resolved = resolved}, kLargestDnsDatagram);
  RC_ASSERT(reply.size() <= kLargestDnsDatagram);
  RC_ASSERT(reply.substr(8).starts_with(query.substr(8)));
  for (const std::string& target : ServiceTargets(resolved))
    RC_ASSERT(policy::ParseName(target).has_value());
}

TEST(StandIns, EachNameHasItsOwnUntilItIsAmongTheOldest) {
  StandIns stand_ins;
  const policy::Address first = stand_ins.For("a.test");
  EXPECT_EQ(StandIns().For("a.test"), first);
  EXPECT_EQ(stand_ins.NameOf({1, first.v4()}), "");
  for (int i = 1; i < 8192; ++i) {
    const std::string name = StrCat('n', i, ".test");
    const policy::Address address = stand_ins.For(name);
    ASSERT_TRUE(policy::kStandIns.Contains(address));
    ASSERT_TRUE(address.v4() % 256 != 0 && address.v4() % 256 != 255);
    ASSERT_EQ(stand_ins.NameOf(address), name);
    ASSERT_EQ(stand_ins.NameOf(PublicTwinOf(address)), name);
    ASSERT_EQ(policy::ReachOf(PublicTwinOf(address), {}), policy::Reach::kPublic);
  }
  EXPECT_EQ(stand_ins.NameOf(first), "a.test");
  stand_ins.For("one-more.test");
  EXPECT_EQ(stand_ins.NameOf(first), "");
}

TEST(Packets, ComeFromWhereTheGuestSentTo) {
  EXPECT_EQ(ToHex(UdpPackets(kResolver, 0x1234, "hi", 7).at(0)),
            "4500001e0007000040110000c0000201a9fe001500351234000a00006869");
}

TEST(Packets, ALargeDatagramGoesInFragments) {
  EXPECT_EQ(UdpPackets(kResolver, 1, std::string(1472, 'a'), 7).size(), 1U);
  const std::vector<std::string> packets = UdpPackets(kResolver, 1, std::string(1473, 'a'), 7);
  ASSERT_EQ(packets.size(), 2U);
  EXPECT_EQ(ToHex(packets[0].substr(2, 6)), "05dc00072000");
  EXPECT_EQ(ToHex(packets[1].substr(2, 6)), "0015000700b9");
  EXPECT_EQ(UdpPackets(kResolver, 1, std::string(65507, 'a'), 7).size(), 45U);
  EXPECT_THAT(UdpPackets(kResolver, 1, std::string(65508, 'a'), 7), testing::IsEmpty());
}

TEST(Packets, ARefusalQuotesTheDatagram) {
  const std::string icmp = PortUnreachablePacket(kResolver, 0x1234).substr(20);
  EXPECT_EQ(ToHex(icmp.substr(0, 2)), "0303");
  EXPECT_EQ(ToHex(icmp.substr(20, 12)), "a9fe0015c000020112340035");
  uint32_t sum = 0;
  for (size_t i = 0; i < icmp.size(); ++i) sum += static_cast<uint8_t>(icmp[i]) << (i % 2 * 8);
  EXPECT_EQ(sum % 0xffff, 0U);
}

}  // namespace
}  // namespace space::gateway
