#include "gateway/gateway.h"

#include "gateway/line.h"
#include "support/loop.h"

namespace space::gateway {
namespace {

TEST(GatewayLease, CutsWhatIsOpenAtItsEndUnaskedAndAllowsAgainAfterARenewal) {
  Loop loop;
  Gateway gateway(loop.executor());
  Settings settings;
  settings.policy.rules = {{"allow", true, Must(policy::Destination::Parse("a.test:443"))}};
  gateway.Configure(std::move(settings));
  bool cut = false;
  const Grant grant(&gateway, {"a.test", std::nullopt, 443, policy::Traffic::kUndecided}, true,
                    [&] { cut = true; });
  gateway.SetLease(After(1h));
  loop.Settle();
  EXPECT_THAT(grant.Check(), IsOk());
  EXPECT_FALSE(cut);

  const Deadline end = After(20ms);
  gateway.SetLease(end);
  loop.RunUntil([&] { return cut; });
  EXPECT_TRUE(Passed(end));
  EXPECT_EQ(DetailOf(grant.Check(), "rule"), "lease");
  gateway.SetLease(After(1h));
  EXPECT_THAT(grant.Check(), IsOk());
}

TEST(GatewayStandIns, AreRealAddressesOnlyWhereARuleAllowsThemByAddress) {
  Loop loop;
  Gateway gateway(loop.executor());
  const policy::Address twin = PublicTwinOf(StandIns().For("a.test"));
  for (const auto& [range, is_real] : {std::pair<std::string, bool>("0.0.0.0/0", false),
                                       {"203.0.113.0/24", false},
                                       {"29.0.0.0/8", true},
                                       {twin.ToString(), true}}) {
    gateway.Configure({{.rules = {{"name", true, {.name = "a.test"}},
                                  {"range", true, Must(policy::Destination::Parse(range))}}}});
    const policy::Attempt attempt = gateway.AttemptAt({twin, 22}, policy::Traffic::kOther);
    EXPECT_EQ(attempt.name, is_real ? "" : "a.test") << range;
    EXPECT_EQ(attempt.address.has_value(), is_real);
    EXPECT_EQ(gateway.policy().Route(attempt).allow, range != "203.0.113.0/24");
  }
}

TEST(GatewayLease, NothingIsWrittenAfterItEvenBeforeAnyTimerHasRun) {
  Loop loop;
  Peer upstream(&loop);
  Line line(loop.executor(), upstream.TakeNearEnd());
  Deadline end = After(1h);
  line.WriteOnlyUntil(&end);
  loop.Do(line.Write("early"));
  end = After(0ms);
  EXPECT_FALSE(loop.Await(line.Write("late")));
  EXPECT_EQ(upstream.ReceiveToEnd(), "early");
}

}  // namespace
}  // namespace space::gateway
