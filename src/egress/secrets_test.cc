// Also the table of secrets, which has no other user.
#include "egress/secrets.h"

#include "base/crypto.h"
#include "egress/secret_supply.h"
#include "support/store_fixture.h"

namespace space::egress {
namespace {

const std::string kValue = "a secret value";

policy::Scope ScopeOf(const std::vector<std::string>& hosts,
                      std::vector<std::string> headers = {}) {
  policy::Scope scope{.headers = std::move(headers)};
  for (const std::string& host : hosts)
    scope.hosts.push_back(Must(policy::Destination::Parse(host)));
  return scope;
}

class SecretsTest : public store::StoreFixture {
 protected:
  SecretsTest() { Must(Put("T", kValue, ScopeOf({"*.a.test"}))); }

  Result<Secret> Put(const std::string& name, std::optional<std::string> value,
                     policy::Scope scope) {
    return Await(secrets_.Put(org_, name, {std::move(value), std::nullopt, std::move(scope)}));
  }
  std::string ValueOf(const OrgId& org, const std::string& name) {
    return Do(secrets_.ForGateway(org, name)).value_or(gateway::Secret{.value = "(none)"}).value;
  }

  // Nothing here fetches from it.
  SecretSources sources_{
      {{"files", {.org = "ours", .hosts = ScopeOf({"a.test"}).hosts, .folder = directory_.path()}}},
      nullptr,
      nullptr,
      nullptr};
  Secrets secrets_{database_.get(), Sha256("key"), &sources_};
};

TEST_F(SecretsTest, StoresAValueOnlyEncrypted) {
  EXPECT_EQ(ValueOf(org_, "T"), kValue);
  const Secret stored = Do(secrets_.Get(org_, "T"));
  EXPECT_THAT(stored.scope.headers, ElementsAre("Authorization", "X-API-Key", "vendor-keys"));
  EXPECT_THAT(stored.sealed_value, testing::Not(testing::HasSubstr(kValue)));
  Secrets with_another_key(database_.get(), Sha256("another"), &sources_);
  EXPECT_FALSE(Do(with_another_key.ForGateway(org_, "T")));
}

TEST_F(SecretsTest, ARenewalCannotStoreTokensForACredentialThatReplacedItsOwn) {
  store::SecretTable table(database_.get());
  const Secret secret = Do(secrets_.Get(org_, "T"));
  const Timestamp first = Now() + 1min;
  const Timestamp second = first + 1s;
  EXPECT_TRUE(Do(table.BeginRenewal(secret, first)));
  EXPECT_FALSE(Do(table.BeginRenewal(secret, second)));
  Must(Put("T", "another value", {}));
  EXPECT_TRUE(Do(table.BeginRenewal(secret, second)));
  Do(table.EndRenewal(secret, first, "of the old one"));
  Do(table.EndRenewal(secret, second, "of the new one"));
  EXPECT_EQ(Do(secrets_.Get(org_, "T")).sealed_tokens, "of the new one");
  EXPECT_FALSE(Do(table.BeginRenewal(secret, second)));
}

TEST_F(SecretsTest, ANewOneNeedsAValueAndHosts) {
  EXPECT_EQ(DetailOf(Put("U", std::nullopt, ScopeOf({"a.test"})), "field"), "value");
  EXPECT_EQ(DetailOf(Put("U", kValue, {}), "field"), "hosts");
}

TEST_F(SecretsTest, WideningNeedsTheValueAgain) {
  const Timestamp created = Do(secrets_.Get(org_, "T")).created_at;
  Must(Put("T", std::nullopt, ScopeOf({"b.a.test:443"}, {"authorization"})));
  EXPECT_EQ(ValueOf(org_, "T"), kValue);
  for (const policy::Scope& wider :
       {ScopeOf({"*.a.test"}), ScopeOf({"b.a.test"}), ScopeOf({"b.a.test:443", "c.test"}),
        ScopeOf({}, {"X-API-Key"})}) {
    EXPECT_THAT(Put("T", std::nullopt, wider), Fails(kForbidden, "give its value again"));
  }
  Must(Put("T", "another value", ScopeOf({"c.test"})));
  const Secret stored = Do(secrets_.Get(org_, "T"));
  EXPECT_EQ(stored.scope.hosts, ScopeOf({"c.test"}).hosts);
  EXPECT_THAT(stored.scope.headers, ElementsAre("authorization"));
  EXPECT_EQ(stored.version, 3);
  EXPECT_EQ(stored.created_at, created);
  EXPECT_EQ(ValueOf(org_, "T"), "another value");
}

TEST_F(SecretsTest, WhoeverEditsTheDatabaseCannotRedirectAValue) {
  store::SecretTable table(database_.get());
  const Secret original = Do(secrets_.Get(org_, "T"));
  std::vector<Secret> edits(4, original);
  edits[0].scope.hosts = ScopeOf({"evil.test"}).hosts;
  edits[1].scope.headers = {"User-Agent"};
  edits[2].name = "U";
  edits[3].org = other_org_;
  for (const Secret& edited : edits) {
    Do(table.Save(edited));
    EXPECT_EQ(ValueOf(edited.org, edited.name), "(none)");
    // Narrowing encrypts again, which must not make the edit good.
    EXPECT_THAT(Await(secrets_.Put(edited.org, edited.name, {})), Fails(kConflict));
  }
  Do(table.Save(original));
  EXPECT_EQ(ValueOf(org_, "T"), kValue);
}

TEST_F(SecretsTest, EachOrganisationHasItsOwn) {
  Must(Put("A", kValue, ScopeOf({"a.test"})));
  EXPECT_EQ(Do(secrets_.List(org_, "", 1)).at(0).name, "A");
  EXPECT_EQ(Do(secrets_.List(org_, "A", 9)).at(0).name, "T");
  EXPECT_TRUE(Do(secrets_.List(other_org_, "", 9)).empty());
  EXPECT_THAT(Await(secrets_.Get(other_org_, "T")), Fails(kNotFound));
  EXPECT_THAT(Await(secrets_.Delete(other_org_, "T")), Fails(kNotFound));
  Do(secrets_.Delete(org_, "T"));
  EXPECT_EQ(ValueOf(org_, "T"), "(none)");
}

TEST_F(SecretsTest, AReferenceStaysWithinItsSource) {
  const auto refer = [this](const OrgId& org, SecretReference to, const std::string& host) {
    return Await(secrets_.Put(org, "T", {std::nullopt, std::move(to), ScopeOf({host})}));
  };
  EXPECT_EQ(DetailOf(refer(other_org_, {"files", "a"}, "a.test"), "field"), "source.name");
  EXPECT_EQ(DetailOf(refer(org_, {"other", "a"}, "a.test"), "field"), "source.name");
  for (const char* path : {"", "..", "../a", "/a", "a/b", "a?b", "%2e"})
    EXPECT_EQ(DetailOf(refer(org_, {"files", path}, "a.test"), "field"), "source.path") << path;
  EXPECT_THAT(refer(org_, {"files", "a"}, "b.test"), Fails(kForbidden));
  EXPECT_EQ(ValueOf(org_, "T"), kValue);

  Must(refer(org_, {"files", "a"}, "a.test"));
  EXPECT_EQ(Do(secrets_.Get(org_, "T")).sealed_value, "");
  Do(database_->Run(R"(UPDATE secrets SET scope = '{"hosts": ["evil.test"]}')"));
  SecretSupply supply(&secrets_, &sources_, nullptr);
  EXPECT_NE(Await(supply.Fetch(org_, {"T"})).failure, "");
}

TEST_F(SecretsTest, OnlyANewSecretWithItsOwnValueIsUnbound) {
  const auto put = [this](const std::string& name, SecretChange::Target target) {
    return Await(secrets_.Put(org_, name, {.value = kValue, .target = target}));
  };
  const auto unbound = [this](const std::string& name) {
    return Do(secrets_.ForGateway(org_, name)).value_or(gateway::Secret()).unbound;
  };
  EXPECT_THAT(put("T", SecretChange::Target::kNewUnbound), Fails(kConflict));
  Must(put("T", SecretChange::Target::kExisting));
  EXPECT_FALSE(unbound("T"));

  EXPECT_THAT(put("U", SecretChange::Target::kExisting), Fails(kNotFound));
  Must(put("U", SecretChange::Target::kNewUnbound));
  EXPECT_TRUE(unbound("U"));
  EXPECT_THAT(Await(secrets_.Put(org_, "U", {.reference = SecretReference{"files", "a"}})),
              Fails(kSchema, "hosts"));
  Must(Put("U", std::nullopt, ScopeOf({"a.test"})));
  EXPECT_FALSE(unbound("U"));
  EXPECT_EQ(ValueOf(org_, "U"), kValue);
}

}  // namespace
}  // namespace space::egress
