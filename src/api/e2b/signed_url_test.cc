#include "api/e2b/signed_url.h"

#include "support/results.h"

namespace space::api::e2b {
namespace {

// Of "a b:read::token" and "a b:write:root:token:100".
const std::string kToRead =
    "/files?path=a%20b&signature=v1_DSvGQRuZEv3Lg%2BAYSs4nL7tgcmbA6glTzOQSdcQpnN4";
const std::string kToWrite =
    "/files?path=a+b&username=root&signature_expiration=100&"
    "signature=v1_fhqnfSkcLDSo2DjPhBEvzWOvA8nLq2AFka%2FbdOXz7E0";

Result<SignedUrl> Of(std::string method, std::string target) {
  return SignedUrl::Of({.method = std::move(method), .target = std::move(target)});
}

TEST(SignedUrl, HoldsOnlyForWhatWasSigned) {
  EXPECT_TRUE(Must(Of("GET", kToRead)).IsSignedWith("token"));
  EXPECT_TRUE(Must(Of("POST", kToWrite)).IsSignedWith("token"));
  EXPECT_FALSE(Must(Of("GET", kToRead)).IsSignedWith("another"));
  EXPECT_FALSE(Must(Of("POST", kToRead)).IsSignedWith("token"));
  EXPECT_FALSE(Must(Of("GET", kToRead + "&username=root")).IsSignedWith("token"));
  EXPECT_FALSE(Must(Of("GET", kToRead + "&signature_expiration=9")).IsSignedWith("token"));
}

TEST(SignedUrl, RefusesWhatItCannotVouchFor) {
  for (const std::string& target :
       {kToRead + "&path=b", kToRead + "&Path=b", kToRead + "&username=a:b",
        kToRead + "&signature_expiration=soon", std::string("/files?path=a"),
        std::string("/files/compose?signature=x"), std::string("/envs?signature=x")})
    EXPECT_THAT(Of("GET", target), Fails(ErrorKind::kUnauthorized)) << target;
  EXPECT_THAT(Of("DELETE", kToRead), Fails(ErrorKind::kUnauthorized));
}

TEST(SignedUrl, BoundsWhatIsHashed) {
  const auto with = [](std::string_view field, size_t size) {
    return Of("GET", StrCat("/files?signature=x&", field, '=', std::string(size, '0')));
  };
  EXPECT_THAT(with("path", 4096), IsOk());
  EXPECT_THAT(with("username", 256), IsOk());
  for (const std::string_view field : {"path", "username", "signature_expiration"})
    EXPECT_THAT(with(field, 4097), Fails(ErrorKind::kUnauthorized)) << field;
}

TEST(SignedUrl, ExpiresAfterItsSecond) {
  EXPECT_FALSE(Must(Of("POST", kToWrite)).HasExpired(Timestamp(100s)));
  EXPECT_TRUE(Must(Of("POST", kToWrite)).HasExpired(Timestamp(101s)));
  EXPECT_FALSE(Must(Of("GET", kToRead)).HasExpired(Now()));
}

}  // namespace
}  // namespace space::api::e2b
