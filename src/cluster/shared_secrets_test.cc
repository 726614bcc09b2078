#include "cluster/shared_secrets.h"

#include "support/temp_dir.h"

namespace space::cluster {
namespace {

TEST(SharedSecrets, CompletingMakesOnlyWhatIsMissing) {
  const TempDir directory;
  EXPECT_THAT(SharedSecrets::Read(directory.path()), Fails(ErrorKind::kInvalid, "cluster init"));
  EXPECT_EQ(Must(SharedSecrets::Complete(directory.path())).size(), 8U);
  const SharedSecrets first = Must(SharedSecrets::Read(directory.path()));
  EXPECT_THAT(Must(SharedSecrets::Complete(directory.path())), IsEmpty());

  Must(RemoveTree(directory / "wrapping-key"));
  EXPECT_THAT(Must(SharedSecrets::Complete(directory.path())), ElementsAre("wrapping-key"));
  const SharedSecrets second = Must(SharedSecrets::Read(directory.path()));
  EXPECT_EQ(second.signing_key, first.signing_key);
  EXPECT_EQ(second.cluster_root.ToPem(), first.cluster_root.ToPem());
  EXPECT_NE(second.wrapping_key, first.wrapping_key);
  EXPECT_EQ(Must(ReadFile(directory / "tls-root.pem")).find("PRIVATE"), std::string::npos);
}

TEST(SharedSecrets, ADamagedFileIsNamedAndKept) {
  const TempDir directory;
  Must(SharedSecrets::Complete(directory.path()));
  Must(WriteFile(directory / "secrets-key", "short"));
  EXPECT_THAT(SharedSecrets::Complete(directory.path()),
              Fails(ErrorKind::kInvalid, "secrets-key is damaged"));
  EXPECT_EQ(Must(ReadFile(directory / "secrets-key")), "short");
}

TEST(SharedSecrets, TheClustersRootIsNotTheOneThatGuestsTrust) {
  const TempDir directory;
  Must(SharedSecrets::Complete(directory.path()));
  Must(WriteFile(directory / "cluster-root.pem",
                 Must(ReadFile(directory / "interception-root.pem"))));
  EXPECT_THAT(SharedSecrets::Read(directory.path()), Fails(ErrorKind::kInvalid, "a copy of"));
}

}  // namespace
}  // namespace space::cluster
