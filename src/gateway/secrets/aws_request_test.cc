// The figures are those of the examples in S3's API reference.
#include "gateway/secrets/aws_request.h"

#include "support/property.h"
#include "support/results.h"

namespace space::gateway {
namespace {

const std::string kExampleTime = "20130524T000000Z";

aws::SigningKey ExampleKey() {
  return aws::SigningKey::Derive("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
                                 aws::ScopeOf(kExampleTime, "us-east-1", "s3"));
}

Head SignedByGuest(std::string target, std::string_view scope = "20300101/us-east-1/s3") {
  return {.method = "GET",
          .target = std::move(target),
          .authority = "examplebucket.s3.amazonaws.com",
          .headers = {{"Authorization",
                       StrCat("AWS4-HMAC-SHA256 Credential=placeholder/", scope,
                              "/aws4_request,SignedHeaders=expect;host;range,Signature=0")}}};
}

Result<std::string> SignAgain(Head* request) {
  AwsRequest read = AwsRequest::Read(*request).value_or(AwsRequest());
  TRY(read.Prepare(*request, "", {}, Must(ParseTimestamp("2013-05-24T00:00:00Z"))));
  return read.Sign({"AKIAIOSFODNN7EXAMPLE", ExampleKey().bytes}, "", request).signature;
}

TEST(AwsRequest, SignsTheHeadersThatAreStillThere) {
  Head request = SignedByGuest("/test.txt");
  request.Set("Range", "bytes=0-9");
  request.Set("User-Agent", "not signed");
  request.Set("X-Amz-Security-Token", "the guest's own");
  request.Set("x-amz-content-sha256",
              "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  Must(SignAgain(&request));
  EXPECT_EQ(request.Get("Authorization"),
            "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
            "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
            "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
}

TEST(AwsRequest, SignsAPresignedUrl) {
  Head request = SignedByGuest(
      "/test.txt?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Signature=0&X-Amz-Expires=86400"
      "&X-Amz-Credential=placeholder%2F20130524%2Fus-east-1%2Fs3%2Faws4_request"
      "&X-Amz-Date=20130524T000000Z&X-Amz-SignedHeaders=host");
  request.headers.clear();
  EXPECT_EQ(Must(SignAgain(&request)),
            "aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404");
}

TEST(AwsRequest, RefusesWhatItCannotSign) {
  for (const char* scope :
       {"20300101/s3", "20300101/us-east-1/", "20300101/us%0a/s3", "20300101/us-east-1/iam"}) {
    Head request = SignedByGuest("/", scope);
    EXPECT_THAT(SignAgain(&request), Fails(kForbidden, "does not sign")) << scope;
  }
}

std::string ExampleChunks(const std::vector<std::string>& signatures) {
  return StrCat("10000;chunk-signature=", signatures[0], "\r\n", std::string(65536, 'a'), "\r\n",
                "400;chunk-signature=", signatures[1], "\r\n", std::string(1024, 'a'), "\r\n",
                "0;chunk-signature=", signatures[2], "\r\n");
}

Result<std::string> SignChunks(std::string seed, const std::vector<std::string>& pieces) {
  ChunkSigner signer(ExampleKey(), kExampleTime, std::move(seed));
  std::string out;
  for (const std::string& piece : pieces) {
    TRY_ASSIGN(const std::string chunks, signer.Feed(piece));
    out += chunks;
  }
  TRY_ASSIGN(const std::string rest, signer.Finish());
  return out + rest;
}

const std::string kNoSignature(64, '0');
const std::string kGuestsChunks = ExampleChunks({kNoSignature, kNoSignature, kNoSignature});

RC_GTEST_PROP(ChunkSigner, SignsChunksHoweverTheyArrive, ()) {
  const std::string seed = "4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9";
  const std::string body = kGuestsChunks + "\r\n";
  const size_t cut = AnyBelow(2) == 0 ? AnyBelow(100) : body.size() - AnyBelow(1300);
  RC_ASSERT(Must(SignChunks(seed, {body.substr(0, cut), body.substr(cut)})) ==
            ExampleChunks({"ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648",
                           "0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497",
                           "b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9"}) +
                "\r\n");
}

TEST(ChunkSigner, SignsTrailers) {
  const std::string trailers = "x-amz-checksum-crc32c:sOO8/Q==\r\nx-amz-trailer-signature:";
  EXPECT_THAT(Must(SignChunks("106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e",
                              {kGuestsChunks, trailers, kNoSignature, "\r\n\r\n"})),
              testing::EndsWith(
                  "d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435\r\n\r\n"));
}

TEST(ChunkSigner, RefusesOtherBodies) {
  for (const std::string& body :
       {std::string("4\r\ntext\r\n0\r\n\r\n"), std::string(200, '1'),
        kGuestsChunks.substr(0, 70'000 - 3500), kGuestsChunks + std::string(20'000, 'x'),
        StrCat("1000001;chunk-signature=", kNoSignature, "\r\n")})
    EXPECT_THAT(SignChunks("", {body}), Fails(kInvalid)) << body.substr(0, 30);
}

}  // namespace
}  // namespace space::gateway
