// What a real server will not do on demand. blob_store_test.cc has the rest.
#include "snapshot/s3_store.h"

#include <poll.h>
#include <unistd.h>

#include <mutex>
#include <thread>

#include "io/socket.h"
#include "snapshot/s3_signature.h"
#include "snapshot/s3_text.h"
#include "support/property.h"
#include "support/temp_dir.h"

namespace space::snapshot {
namespace {

using Variables = std::map<std::string, std::string>;

Result<S3Settings> Read(std::string_view bucket, Variables variables) {
  return ReadS3Settings(bucket, [&variables](const char* name) { return variables[name]; });
}

Variables WithKey(Variables variables) {
  variables.insert({{"AWS_ACCESS_KEY_ID", "id"}, {"AWS_SECRET_ACCESS_KEY", "hunter2"}});
  return variables;
}

std::string Reply(int status, std::string_view body = "") {
  return StrCat("HTTP/1.1 ", status, " X\r\nConnection: close\r\nContent-Length: ", body.size(),
                "\r\n\r\n", body);
}

// Answers each request with the next reply, and with the last from then on.
class ScriptedS3 {
 public:
  explicit ScriptedS3(std::vector<std::string> replies) : replies_(std::move(replies)) {
    setenv("no_proxy", "127.0.0.1", 1);
    thread_ = std::jthread([this](const std::stop_token& stop) {
      for (pollfd waiting{listener_.get(), POLLIN}; !stop.stop_requested();) {
        if (poll(&waiting, 1, 10) == 1) Answer(Fd(accept(listener_.get(), nullptr, nullptr)));
      }
    });
  }

  std::unique_ptr<BlobStore> Open(Variables variables = WithKey({}), Duration timeout = 20s) {
    variables["AWS_ENDPOINT_URL"] = url();
    S3Settings settings = Must(Read("s3://bucket/prefix", std::move(variables)));
    settings.timeout = timeout;
    return OpenS3Store(std::move(settings));
  }

  std::string url() const { return "http://" + Must(LocalAddress(listener_.get())).ToString(); }

  std::vector<std::string> requests() {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

 private:
  static bool IsWhole(std::string_view request) {
    const size_t head = request.find("\r\n\r\n");
    if (head == std::string_view::npos) return false;
    constexpr std::string_view kLength = "Content-Length: ";
    const size_t at = request.find(kLength);
    return at > head || request.size() - head - 4 >=
                            std::strtoul(request.data() + at + kLength.size(), nullptr, 10);
  }

  void Answer(const Fd& connection) {
    std::string request;
    for (char byte = 0; !IsWhole(request) && read(connection.get(), &byte, 1) == 1;)
      request += byte;
    const std::lock_guard lock(mutex_);
    const std::string& reply = replies_[std::min(requests_.size(), replies_.size() - 1)];
    requests_.push_back(request);
    send(connection.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  const std::vector<std::string> replies_;
  const Fd listener_ = Must(ListenTcp({"127.0.0.1", 0}));
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

TEST(S3Store, TriesAgainWhatMayPass) {
  const std::string whole = Reply(206, "bytes");
  ScriptedS3 server({Reply(503), "", whole.substr(0, whole.size() - 2), whole});
  EXPECT_EQ(Must(server.Open()->Get("a", 100)), "bytes");
  EXPECT_EQ(server.requests().size(), 4U);
}

TEST(S3Store, GivesUpAtItsTimeout) {
  ScriptedS3 server({Reply(500)});
  EXPECT_THAT(server.Open(WithKey({}), 200ms)->Put("a", "x"), Fails(ErrorKind::kUnavailable));
}

TEST(S3Store, ARefusalIsNeitherTriedAgainNorQuoted) {
  ScriptedS3 server({Reply(403, "<Error><Code>Expired</Code><Token>the-token</Token></Error>"),
                     Reply(404, "<Error><Code>NoSuchBucket</Code></Error>"), Reply(200, "<html>")});
  const auto store = server.Open(WithKey({{"AWS_SESSION_TOKEN", "the-token"}}));
  const Result<> refused = store->Put("a", "x");
  ASSERT_THAT(refused, Fails(ErrorKind::kInternal, "403 Expired"));
  EXPECT_THAT(refused.error().message, Not(HasSubstr("the-token")));
  EXPECT_THAT(
      server.requests(),
      ElementsAre(AllOf(StartsWith("PUT /bucket/prefix/a "), HasSubstr("Credential=id/"),
                        HasSubstr("x-amz-security-token: the-token"), Not(HasSubstr("hunter2")))));
  EXPECT_THAT(store->Get("a", 1), Fails(ErrorKind::kInternal, "NoSuchBucket"));
  EXPECT_THAT(store->List(""), Fails(ErrorKind::kInternal, "malformed"));
}

TEST(S3Store, ExchangesAWebIdentityOnceForManyRequests) {
  const TempDir directory;
  Must(WriteFile(directory / "token", "a.b+c\n"));
  ScriptedS3 server(
      {Reply(200, StrCat("<AccessKeyId>lent</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
                         "<SessionToken>t</SessionToken><Expiration>",
                         FormatTimestamp(Now() + 1h), "</Expiration>")),
       Reply(200)});
  const auto store =
      server.Open({{"AWS_WEB_IDENTITY_TOKEN_FILE", directory / "token"}, {"AWS_ROLE_ARN", "role"}});
  Must(store->Put("a", "x"));
  Must(store->Remove("a"));
  EXPECT_THAT(server.requests(),
              ElementsAre(HasSubstr("WebIdentityToken=a.b%2Bc"), HasSubstr("Credential=lent/"),
                          HasSubstr("Credential=lent/")));
}

std::string Lent(std::string_view key, Duration lifetime) {
  return Reply(200, StrCat(R"({"AccessKeyId":")", key, R"(","SecretAccessKey":"s","Token":"t",)",
                           R"("Expiration":")", FormatTimestamp(Now() + lifetime), R"("})"));
}

TEST(S3Store, AsksAContainersAgentAgainWithItsNewTokenWhenTheKeyEnds) {
  const TempDir directory;
  ScriptedS3 agent({Lent("first", 0s), Lent("second", 1h)});
  ScriptedS3 server({Reply(200)});
  const auto store =
      server.Open({{"AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.url() + "/v1/credentials"},
                   {"AWS_CONTAINER_AUTHORIZATION_TOKEN", "unused"},
                   {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", directory / "token"}});
  for (const char* token : {"one\n", "two", "three"}) {
    Must(WriteFile(directory / "token", token));
    Must(store->Put("a", "x"));
  }
  EXPECT_THAT(agent.requests(), ElementsAre(AllOf(StartsWith("GET /v1/credentials "),
                                                  HasSubstr("authorization: one\r\n")),
                                            HasSubstr("authorization: two\r\n")));
  EXPECT_THAT(server.requests(),
              ElementsAre(AllOf(HasSubstr("Credential=first/"), HasSubstr("security-token: t\r")),
                          HasSubstr("Credential=second/"), HasSubstr("Credential=second/")));
}

TEST(S3Store, SendsNothingWithBadCredentials) {
  ScriptedS3 agent({Reply(200, "<html>")});
  ScriptedS3 server({Reply(200)});
  Variables variables = {{"AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.url()}};
  EXPECT_THAT(server.Open(variables)->Put("a", "x"), Fails(ErrorKind::kInternal, "has no key"));
  variables["AWS_CONTAINER_AUTHORIZATION_TOKEN"] = "a\r\nb: c";
  EXPECT_THAT(server.Open(variables)->Put("a", "x"), Fails(ErrorKind::kInternal, "line break"));
  EXPECT_EQ(agent.requests().size(), 1U);
  EXPECT_EQ(server.requests().size(), 0U);
}

// Reading the settings sends nothing.
TEST(S3Settings, AnAgentsTokenGoesInTheClearOnlyToAnAgent) {
  const auto read = [](const char* url) {
    return Read("s3://a", {{"AWS_CONTAINER_CREDENTIALS_FULL_URI", url}});
  };
  for (const char* url : {"http://169.254.170.23/v1/credentials", "http://[fd00:ec2::23]/v1",
                          "http://127.0.0.9:1/", "http://[::1]/", "https://agent.test/"})
    EXPECT_EQ(Must(read(url)).agent.url, url);
  for (const char* url : {"http://agent.test/", "http://127.0.0.1.agent.test/", "file:///a",
                          "http://127.0.0.1@agent.test/", "http://127.0.0.1:1@agent.test/",
                          "http://192.0.2.1/", "agent"})
    EXPECT_THAT(read(url), Fails(ErrorKind::kInvalid, "FULL_URI")) << url;
  constexpr const char* kRelative = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
  EXPECT_EQ(Must(Read("s3://a", {{kRelative, "/v2/x"}})).agent.url, "http://169.254.170.2/v2/x");
  EXPECT_THAT(Read("s3://a", {{kRelative, "@agent.test/"}}), Fails(ErrorKind::kInvalid));
}

// The signature is the one that botocore makes for this request.
TEST(S3Signature, KeepsAnEscapedPlusAndDropsTheUsualPort) {
  const std::string url = "https://b.s3.test:443/?" +
                          QueryText({{"list-type", "2"}, {"continuation-token", "1a+b/c= d"}});
  const S3Headers headers = SignHeaders({"GET", url}, {"id", "hunter2", "t"}, "eu-west-1",
                                        Must(ParseTimestamp("2030-01-31T12:00:00Z")));
  EXPECT_EQ(headers.at("host"), "b.s3.test");
  EXPECT_EQ(headers.at("authorization"),
            "AWS4-HMAC-SHA256 Credential=id/20300131/eu-west-1/s3/aws4_request, SignedHeaders=host;"
            "x-amz-content-sha256;x-amz-date;x-amz-security-token, Signature="
            "998f00881e10f78e0ba7a080d6b13ae841e05857ec56bbbaa3db7487cf534662");
}

TEST(S3Signature, NamesAHostThatStartsLikeAnAddress) {
  const S3Headers headers = SignHeaders({"GET", "http://192.0.2.1.s3.test:9/b/a"}, {}, "r", Now());
  EXPECT_EQ(headers.at("host"), "192.0.2.1.s3.test:9");
}

TEST(S3Settings, FindTheBucket) {
  const S3Settings usual = Must(Read("s3://name/a/b/", WithKey({{"AWS_REGION", "eu-west-1"}})));
  EXPECT_EQ(usual.url, "https://name.s3.eu-west-1.amazonaws.com/");
  EXPECT_EQ(usual.prefix, "a/b/");
  EXPECT_EQ(Must(Read("s3://a.b", WithKey({}))).url, "https://s3.us-east-1.amazonaws.com/a.b/");
  const Variables both = {{"AWS_ENDPOINT_URL", "http://any.test"},
                          {"AWS_ENDPOINT_URL_S3", "http://s3.test:9\n"}};
  EXPECT_EQ(Must(Read("s3://name", WithKey(both))).url, "http://s3.test:9/name/");
}

TEST(S3Settings, NameWhatIsWrong) {
  for (const char* bucket : {"", "name", "s3://", "s3://a//b", "s3://a/../b", "s3://a?b"})
    EXPECT_THAT(Read(bucket, WithKey({})), Fails(ErrorKind::kInvalid, "s3://NAME")) << bucket;
  for (const char* name : {"AWS_REGION", "AWS_ENDPOINT_URL"})
    EXPECT_THAT(Read("s3://a", WithKey({{name, "s3.test/"}})), Fails(ErrorKind::kInvalid, name));
  EXPECT_THAT(Read("s3://a", {{"AWS_ACCESS_KEY_ID", "id"}}),
              Fails(ErrorKind::kInvalid, "AWS_SECRET_ACCESS_KEY"));
}

RC_GTEST_PROP(S3Text, AListingThatIsCutShortIsRefused, ()) {
  constexpr std::string_view kPage =
      "<ListBucketResult><Contents><Key>a/b</Key><Size>7</Size><LastModified>"
      "2030-01-31T12:00:00.000Z</LastModified></Contents><IsTruncated>true</IsTruncated>"
      "<NextContinuationToken>x&amp;&#43;y</NextContinuationToken></ListBucketResult>";
  RC_ASSERT(Must(ParseListing(kPage)).next == "x&+y");
  RC_ASSERT(!ParseListing(kPage.substr(0, AnyBelow(kPage.rfind('<') + 1))).has_value());
}

}  // namespace
}  // namespace space::snapshot
