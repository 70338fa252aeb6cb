// Downloads, against a mock of the hub on the loopback interface.
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <future>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "layertap/models/hub/repository.h"
#include "layertap/tests/models/mock_server.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/status.h"

namespace layertap::testing {
namespace {

using models::HubOptions;
using models::HubRepository;

constexpr char kCommit[] = "0123456789abcdef0123456789abcdef01234567";
// Of Content(), from Python's hashlib.
constexpr char kSha256[] = "4c207598af7a20db0e3334dd044399a40e467cb81b37f7ba05a4f76dcbd8fd59";
// From `git hash-object` and `sha1sum`.
constexpr char kGitSha1[] = "ee7d9682800b0ffb1b201c6f8fa5630472cc7d63";
constexpr char kPlainSha1[] = "3150343bf25994d9a2c87daf6f592fae154499de";

std::string Content() { return absl::StrJoin(std::vector<std::string>(1000, "0123456789"), ""); }
bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// A hub on which every file whose name ends in "weights" exists.
MockResponse Serve(const MockRequest& request) {
  if (!request.path.ends_with("weights")) {
    return {404, {{"X-Repo-Commit", kCommit}, {"X-Error-Code", "EntryNotFound"}}};
  }
  MockResponse response = {
      200, {{"X-Repo-Commit", kCommit}, {"ETag", absl::StrCat("\"", kSha256, "\"")}}, Content()};
  if (!request.range.empty()) {
    const int first = std::stoi(request.range.substr(6));
    response.status = 206;
    response.headers["Content-Range"] = absl::StrCat("bytes ", first, "-9999/10000");
    response.body.erase(0, first);
  }
  return response;
}

class Hub : public ::testing::Test {
 protected:
  Hub() {
    setenv("no_proxy", "127.0.0.1", 1);
    options_.callbacks.on_message = [this](std::string_view line) { messages_.emplace_back(line); };
    options_.sleep = [this](std::chrono::milliseconds wait) { waits_.push_back(wait.count()); };
  }

  absl::StatusOr<std::string> Fetch(const std::vector<std::string>& names = {"weights"},
                                    std::string_view id = "owner/name") {
    HubRepository repository = Must(HubRepository::Open(id, options_));
    absl::StatusOr<std::string> path = repository.Fetch(names);
    if (path.ok()) repository.Pin();
    return path;
  }
  std::string Fetched() { return Must(ReadFile(Must(Fetch()), 1 << 20)); }

  // Lets `change` spoil the first `times` answers to `method`.
  void Spoil(const std::string& method, int times,
             const std::function<void(MockResponse&)>& change) {
    server_.SetHandler([=](const MockRequest& request) mutable {
      MockResponse response = Serve(request);
      if (request.method == method && times-- > 0) change(response);
      return response;
    });
  }
  // "HEAD GET GET:bytes=10-"
  std::string Requests() {
    return absl::StrJoin(server_.TakeRequests(), " ", [](std::string* out, const MockRequest& r) {
      absl::StrAppend(out, r.method, r.range.empty() ? "" : ":", r.range);
    });
  }
  std::string InCache(std::string_view path) const {
    return absl::StrCat(options_.cache, "/models--owner--name/", path);
  }
  std::string Blob() const { return InCache("blobs/") + kSha256; }
  std::vector<std::string> Blobs() const {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(InCache("blobs"))) {
      names.push_back(entry.path().filename());
    }
    std::ranges::sort(names);
    return names;
  }
  // The waits in milliseconds, after the hub has answered `times` requests with `refusal`.
  std::string WaitsAfter(const MockResponse& refusal, int times = 1) {
    options_.cache = NewFolder();
    Spoil("HEAD", times, [=](MockResponse& r) { r = refusal; });
    EXPECT_EQ(Fetched(), Content());
    return absl::StrJoin(std::exchange(waits_, {}), " ");
  }

  MockServer server_{Serve};
  HubOptions options_ = {.endpoint = server_.url(),
                         .cache = NewFolder() + "/hub",
                         .attempts = 3,
                         .first_wait = std::chrono::milliseconds(1)};
  std::vector<std::string> messages_;
  std::vector<int64_t> waits_;
};

TEST_F(Hub, StoresAFileInTheStandardLayoutAndReportsProgress) {
  std::string last;
  options_.callbacks.on_download = [&](const DownloadProgress& p) {
    last = absl::StrCat(p.name, " ", p.done_bytes, "/", p.total_bytes, p.finished ? " done" : "");
  };
  const std::string path = Must(Fetch({"onnx/weights"}));
  EXPECT_EQ(path, InCache("snapshots/") + kCommit + "/onnx/weights");
  EXPECT_EQ(Must(ReadFile(path, 1 << 20)), Content());
  char target[200] = "";
  ASSERT_GT(readlink(path.c_str(), target, sizeof target - 1), 0);
  EXPECT_EQ(target, std::string("../../../blobs/") + kSha256);
  EXPECT_EQ(Must(ReadFile(InCache("refs/main"), 100)), kCommit);
  EXPECT_EQ(Blobs(), std::vector<std::string>{kSha256});
  EXPECT_EQ(last, "owner/name/onnx/weights 10000/10000 done");
}

TEST_F(Hub, WhatIsCachedNeedsNoRequest) {
  Must(Fetch({"absent", "weights"}));
  EXPECT_EQ(Requests(), "HEAD HEAD GET");
  EXPECT_TRUE(IsOk(Fetch({"never-asked", "weights"})));
  EXPECT_TRUE(
      FailsWith(Fetch({"absent"}), {"'owner/name' has no absent", "hf download owner/name"}));
  EXPECT_TRUE(IsOk(Fetch({"weights"}, std::string("owner/name@") + kCommit)));
  EXPECT_EQ(Requests(), "");
}

TEST_F(Hub, OfflineServesTheCacheAndNothingElse) {
  Must(Fetch());
  Requests();
  options_.offline = true;
  EXPECT_EQ(Fetched(), Content());
  EXPECT_TRUE(FailsWith(Fetch({"more-weights"}), {"more-weights", "HF_HUB_OFFLINE"}));
  EXPECT_EQ(Requests(), "");
}

TEST_F(Hub, AllFilesComeFromTheFirstCommitSeen) {
  Must(Fetch({"weights"}, "owner/name@refs/pr/1"));
  Must(Fetch({"more-weights"}, "owner/name@refs/pr/1"));
  const std::vector<MockRequest> requests = server_.TakeRequests();
  EXPECT_EQ(requests.front().path, "/owner/name/resolve/refs%2Fpr%2F1/weights");
  EXPECT_EQ(requests.back().path, absl::StrCat("/owner/name/resolve/", kCommit, "/more-weights"));
}

TEST_F(Hub, RetriesAPassingFailureAndThenGivesUp) {
  Spoil("HEAD", 3, [](MockResponse& r) { r = {503}; });
  EXPECT_TRUE(FailsWith(Fetch(), {"owner/name/weights", "HTTP 503"}));
  EXPECT_EQ(Requests(), "HEAD HEAD HEAD");
  Spoil("GET", 2, [](MockResponse& r) { r = {429, {}, "slow down"}; });
  EXPECT_EQ(Fetched(), Content());
  EXPECT_EQ(Requests(), "HEAD GET GET GET");
  EXPECT_EQ(messages_.back(),
            "owner/name/weights: the hub has had too many requests (HTTP 429); trying again");
  EXPECT_EQ(waits_, std::vector<int64_t>({1, 2, 1, 2}));
}

TEST_F(Hub, WaitsAsLongAsTheServerAsksAndSaysSo) {
  EXPECT_EQ(WaitsAfter({429, {{"RateLimit", R"("resolvers";r=0;t=55)"}}}), "56000");
  EXPECT_EQ(messages_.back(),
            "owner/name/weights: the hub has had too many requests (HTTP 429); waiting 55 s, as it "
            "asks");
  EXPECT_EQ(WaitsAfter({429, {{"RateLimit", R"("day";r=7;t=9000, "burst"; t=300; r=0)"}}}),
            "301000");
  EXPECT_EQ(WaitsAfter({429, {{"RateLimit", R"("api";r=0;t=5)"}, {"Retry-After", "8"}}}), "9000");
  EXPECT_EQ(WaitsAfter({503, {{"Retry-After", "2"}}}, 4), "3000 3000 3000 3000")
      << "these are more than the attempts";
}

TEST_F(Hub, RetryAfterMayBeADate) {
  const std::time_t later = std::time(nullptr) + 200;
  std::array<char, 40> date{};
  std::strftime(date.data(), date.size(), "%a, %d %b %Y %H:%M:%S GMT", std::gmtime(&later));
  const int seconds = std::stoi(WaitsAfter({429, {{"Retry-After", date.data()}}})) / 1000;
  EXPECT_LE(seconds, 201);
  EXPECT_GE(seconds, later - std::time(nullptr));
}

TEST_F(Hub, AWaitThatMeansNothingIsTheUsualOne) {
  EXPECT_EQ(WaitsAfter({503, {{"RateLimit", R"("api";r=0;t=55)"}}}), "1");
  EXPECT_EQ(WaitsAfter({429, {{"RateLimit", "\"api\";r=0;t=-5"}, {"Retry-After", "soon"}}}), "1");
  EXPECT_EQ(WaitsAfter({429, {{"Retry-After", "0"}}}), "1");
}

TEST_F(Hub, WaitsFiveMinutesAtMost) {
  Spoil("GET", 99, [](MockResponse& r) { r = {429, {{"Retry-After", "301"}}}; });
  EXPECT_TRUE(FailsWith(Fetch(), {"wait 301 s", "five minutes", "HF_TOKEN"}));
  EXPECT_TRUE(waits_.empty());
  Spoil("GET", 99, [](MockResponse& r) { r = {429, {{"Retry-After", "120"}}}; });
  EXPECT_TRUE(FailsWith(Fetch(), {"wait 120 s more", "five minutes"}));
  EXPECT_EQ(waits_, std::vector<int64_t>({121000, 121000}));
  EXPECT_TRUE(Blobs().empty());
}

TEST_F(Hub, ResumesACutOffBodyForAsLongAsItGetsFurther) {
  Spoil("GET", 99, [](MockResponse& r) { r.cut_after = 2000; });
  EXPECT_EQ(Fetched(), Content());
  EXPECT_EQ(Requests(), "HEAD GET GET:bytes=2000- GET:bytes=4000- GET:bytes=6000- GET:bytes=8000-");
}

TEST_F(Hub, RestartsWhenTheServerIgnoresRefusesOrMistakesTheRange) {
  const MockResponse answers[] = {
      {200, {}, Content()}, {416}, {206, {{"Content-Range", "bytes 5-9/10000"}}, "56789"}};
  for (const MockResponse& answer : answers) {
    options_.cache = NewFolder();
    WriteFile(Blob() + ".incomplete", "012");
    Spoil("GET", 1, [=](MockResponse& r) { r = answer; });
    EXPECT_EQ(Fetched(), Content());
    EXPECT_EQ(Requests(), answer.status == 200 ? "HEAD GET:bytes=3-" : "HEAD GET:bytes=3- GET");
  }
}

TEST_F(Hub, AFailedDownloadIsNeverVisibleAndTheNextRunResumesIt) {
  Spoil("GET", 99, [](MockResponse& r) { r.cut_after = r.status == 200 ? 500 : 0; });
  EXPECT_TRUE(FailsWith(Fetch(), {"cannot download owner/name/weights"}));
  EXPECT_FALSE(Exists(Blob()));
  EXPECT_FALSE(Exists(InCache("snapshots/") + kCommit + "/weights"));
  Requests();
  server_.SetHandler(Serve);
  EXPECT_EQ(Fetched(), Content());
  EXPECT_EQ(Requests(), "HEAD GET:bytes=500-");
  EXPECT_EQ(Blobs(), std::vector<std::string>{kSha256});
}

TEST_F(Hub, AnotherProgramsPartialFileIsOnlyReadUntilItIsAbandoned) {
  const std::string running = WriteFile(Blob() + ".0a1b2c3d.incomplete", "01234");
  const std::string abandoned = WriteFile(Blob() + ".incomplete", "012");
  std::filesystem::last_write_time(
      abandoned, std::filesystem::last_write_time(abandoned) - std::chrono::hours(1));
  EXPECT_EQ(Fetched(), Content());
  EXPECT_EQ(Requests(), "HEAD GET:bytes=5-");
  EXPECT_EQ(Must(ReadFile(running, 100)), "01234");
  EXPECT_FALSE(Exists(abandoned));
}

// Without its file the lock holds nobody up, as when each machine has locks of its own.
TEST_F(Hub, DownloadsThatShareNoLockDoNotSpoilEachOther) {
  for (const char* etag : {kSha256, kGitSha1, "no-checksum"}) {
    options_.cache = NewFolder();
    server_.SetHandler([=, cut = false](const MockRequest& request) mutable {
      MockResponse response = Serve(request);
      response.headers["ETag"] = etag;
      if (request.method == "GET" && !std::exchange(cut, true)) response.cut_after = 4000;
      return response;
    });
    const std::string blob = InCache("blobs/") + etag;
    struct stat second{};
    HubOptions first = options_;
    first.sleep = [&](std::chrono::milliseconds) {
      std::filesystem::remove_all(options_.cache + "/.locks");
      EXPECT_EQ(Fetched(), Content());
      EXPECT_EQ(stat(blob.c_str(), &second), 0);
    };
    const std::string path =
        Must(Must(HubRepository::Open("owner/name", first)).Fetch({"weights"}));
    EXPECT_EQ(Must(ReadFile(path, 1 << 20)), Content());
    EXPECT_EQ(Blobs(), std::vector<std::string>{etag});
    struct stat last{};
    ASSERT_EQ(stat(blob.c_str(), &last), 0);
    EXPECT_EQ(last.st_ino, second.st_ino) << "a blob that others may have mapped was replaced";
  }
}

TEST_F(Hub, ASmallFileIsVerifiedByItsSha1) {
  for (const char* etag : {kGitSha1, kPlainSha1}) {
    options_.cache = NewFolder();
    server_.SetHandler([=](const MockRequest& request) {
      MockResponse response = Serve(request);
      response.headers["ETag"] = absl::StrCat("W/\"", etag, "\"");
      response.body[7] = 'x';
      return response;
    });
    EXPECT_TRUE(FailsWith(Fetch(), {"does not match its SHA-1"}));
    EXPECT_TRUE(Blobs().empty());
    server_.SetHandler([=](const MockRequest& request) {
      MockResponse response = Serve(request);
      response.headers["ETag"] = etag;
      return response;
    });
    WriteFile(InCache("blobs/") + etag + ".incomplete", "wrong");
    EXPECT_EQ(Fetched(), Content());
  }
}

TEST_F(Hub, BytesThatCannotBeVerifiedAreNotResumed) {
  Spoil("HEAD", 1, [](MockResponse& r) { r.headers["ETag"] = "no-checksum"; });
  WriteFile(InCache("blobs/no-checksum.incomplete"), "wrong");
  EXPECT_EQ(Fetched(), Content());
}

TEST_F(Hub, ACommitIsPinnedOnlyWhenTheCallerSaysSoAndNeverMoved) {
  HubRepository repository = Must(HubRepository::Open("owner/name", options_));
  Must(repository.Fetch({"absent", "weights"}));
  EXPECT_FALSE(Exists(InCache("refs/main")));
  const std::string other(40, 'f');
  WriteFile(InCache("refs/main"), other);
  repository.Pin();
  EXPECT_EQ(Must(ReadFile(InCache("refs/main"), 100)), other);
}

TEST_F(Hub, AFileOfAnotherCommitIsRefused) {
  const std::string wanted(40, 'f');
  EXPECT_TRUE(FailsWith(Fetch({"weights"}, "owner/name@" + wanted), {kCommit, "in place of"}));
  EXPECT_TRUE(FailsWith(Fetch({"absent"}, "owner/name@" + wanted), {kCommit, "in place of"}));
  EXPECT_FALSE(Exists(options_.cache));
}

TEST_F(Hub, AnIdNeedsNoOwner) {
  EXPECT_EQ(Must(Fetch({"weights"}, "bert-base")),
            absl::StrCat(options_.cache, "/models--bert-base/snapshots/", kCommit, "/weights"));
  EXPECT_EQ(server_.TakeRequests().front().path, "/bert-base/resolve/main/weights");
  for (const char* id : {"gpt2@v1.x", "name-v1.5"}) EXPECT_TRUE(models::IsHubId(id)) << id;
  for (const char* id : {"", "best.pth", "a--b", ".."}) EXPECT_FALSE(models::IsHubId(id)) << id;
}

TEST_F(Hub, ShowsTheServersOwnMessageAsPlainText) {
  for (const int status : {400, 401, 403, 404, 500}) {
    Spoil("HEAD", 99,
          [=](MockResponse& r) { r = {status, {{"X-Error-Message", "Token \x1b[2J expired"}}}; });
    EXPECT_TRUE(FailsWith(Fetch(), {"it says 'Token \\x1b[2J expired'"})) << status;
  }
}

TEST_F(Hub, WrongContentIsDownloadedAgainOrRefused) {
  Spoil("GET", 99, [](MockResponse& r) { r.body[7] = 'x'; });
  EXPECT_TRUE(FailsWith(Fetch(), {"SHA-256"}));
  Spoil("GET", 99, [](MockResponse& r) { r.body += "more"; });
  EXPECT_TRUE(FailsWith(Fetch(), {"more bytes than it announced"}));
  Spoil("GET", 99, [](MockResponse& r) { r = {200, {}, "short"}; });
  EXPECT_TRUE(FailsWith(Fetch(), {"5 of 10000 bytes"}));
  EXPECT_FALSE(Exists(Blob()));
  // The bytes that this left behind are wrong, which only the checksum shows.
  server_.SetHandler(Serve);
  EXPECT_EQ(Fetched(), Content());
}

TEST_F(Hub, ADeletedBlobIsDownloadedAgain) {
  Must(Fetch());
  ASSERT_EQ(unlink(Blob().c_str()), 0);
  EXPECT_EQ(Fetched(), Content());
}

TEST_F(Hub, TheTokenGoesToTheHubAndNotAlongARedirect) {
  MockServer storage([](const MockRequest&) { return MockResponse{200, {}, Content()}; });
  server_.SetHandler([&](const MockRequest& request) -> MockResponse {
    if (!request.path.starts_with("/renamed")) return {307, {{"Location", "/renamed/weights"}}};
    return {302,
            {{"Location", storage.url() + "/signed"},
             {"X-Repo-Commit", kCommit},
             {"X-Linked-ETag", kSha256},
             {"X-Linked-Size", "10000"}},
            "Found"};
  });
  options_.token = "made-up";
  EXPECT_EQ(Fetched(), Content());
  const std::vector<MockRequest> at_hub = server_.TakeRequests();
  EXPECT_EQ(at_hub.size(), 4);
  for (const MockRequest& request : at_hub) EXPECT_EQ(request.authorization, "Bearer made-up");
  const std::vector<MockRequest> at_storage = storage.TakeRequests();
  ASSERT_EQ(at_storage.size(), 1);
  EXPECT_EQ(at_storage[0].authorization, "");
}

TEST_F(Hub, SaysWhyAModelCannotBeHad) {
  const auto fetch_with = [&](const MockResponse& answer) {
    Spoil("HEAD", 99, [=](MockResponse& r) { r = answer; });
    return Fetch();
  };
  EXPECT_TRUE(FailsWith(fetch_with({401}), {"no such model", "HF_TOKEN"}));
  EXPECT_TRUE(FailsWith(fetch_with({404}), {"no model 'owner/name'"}));
  EXPECT_TRUE(FailsWith(fetch_with({403, {{"X-Error-Code", "GatedRepo"}}}), {"gated"}));
  EXPECT_TRUE(FailsWith(fetch_with({404, {{"X-Error-Code", "RevisionNotFound"}}}), {"revision"}));
  EXPECT_EQ(Requests(), "HEAD HEAD HEAD HEAD");
  EXPECT_TRUE(FailsWith(fetch_with({302, {{"Location", "/again"}}}), {"more than 10 times"}));
  EXPECT_FALSE(Exists(options_.cache));
}

TEST_F(Hub, NoNameLeadsOutOfTheCache) {
  for (const char* id : {"../name", "a/..", "a/b/c", "a/b@../c", "a--b/c", "/a", "a/b@", "a/b?c"}) {
    EXPECT_TRUE(FailsWith(HubRepository::Open(id, options_), {"not a hub id"})) << id;
  }
  EXPECT_TRUE(FailsWith(Fetch({"../weights"}), {"not a plain file name"}));
  for (const char* header : {"ETag", "X-Repo-Commit"}) {
    Spoil("HEAD", 1, [=](MockResponse& r) { r.headers[header] = "../../outside"; });
    EXPECT_TRUE(FailsWith(Fetch(), {header, "not that of a hub"}));
  }
  EXPECT_FALSE(Exists(options_.cache));
}

TEST_F(Hub, ACacheThatCannotBeWrittenIsNamed) {
  options_.cache = WriteFile(NewFolder() + "/file", "") + "/hub";
  EXPECT_TRUE(FailsWith(Fetch(), {"file/hub", "HF_HOME"}));
}

TEST_F(Hub, ConcurrentFetchesDownloadOnce) {
  std::promise<void> downloading;
  std::promise<void> waiting;
  HubOptions first = options_;
  first.callbacks.on_download = [&, held = false](const DownloadProgress&) mutable {
    if (std::exchange(held, true)) return;
    downloading.set_value();
    waiting.get_future().wait_for(std::chrono::seconds(30));
  };
  auto other = std::async(std::launch::async, [&] {
    return Must(HubRepository::Open("owner/name", first)).Fetch({"weights"});
  });
  downloading.get_future().wait_for(std::chrono::seconds(30));
  options_.callbacks.on_message = [&](std::string_view line) {
    messages_.emplace_back(line);
    waiting.set_value();
  };
  EXPECT_EQ(Fetched(), Content());
  EXPECT_TRUE(IsOk(other.get()));
  EXPECT_EQ(Requests(), "HEAD GET HEAD");
  EXPECT_EQ(absl::StrJoin(messages_, "\n"),
            "owner/name/weights: waiting for another process to download it");
}

TEST(HubOptions, FollowTheVariablesOfHuggingfaceHub) {
  for (const char* name : {"XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_TOKEN"}) unsetenv(name);
  const std::string home = NewFolder();
  const auto with = [](const char* name, const std::string& value) {
    setenv(name, value.c_str(), 1);
    return HubOptions::FromEnvironment();
  };
  EXPECT_EQ(with("HOME", home).cache, home + "/.cache/huggingface/hub");
  EXPECT_EQ(with("XDG_CACHE_HOME", home + "/x").cache, home + "/x/huggingface/hub");
  EXPECT_EQ(with("HF_HOME", "~/hf").cache, home + "/hf/hub");
  EXPECT_EQ(with("HF_HUB_CACHE", home + "/c").cache, home + "/c");
  WriteFile(home + "/hf/token", "from-file\n");
  EXPECT_EQ(with("HF_TOKEN", "").token, "from-file");
  EXPECT_EQ(with("HF_TOKEN", "from-variable").token, "from-variable");
  EXPECT_EQ(with("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1").token, "");
  EXPECT_EQ(with("HF_ENDPOINT", "https://mirror.example/").endpoint, "https://mirror.example");
  EXPECT_FALSE(with("HF_HUB_OFFLINE", "0").offline);
  EXPECT_TRUE(with("HF_HUB_OFFLINE", "True").offline);
  EXPECT_EQ(with("HF_HUB_DOWNLOAD_TIMEOUT", "7").timeout_seconds, 7);
}

// The expected values are those of Python's expandvars(expanduser(...)).
TEST(HubOptions, PathsExpandVariablesAndHomeFolders) {
  for (const char* name : {"HF_HOME", "HF_HUB_CACHE", "HF_TOKEN", "HF_HUB_DISABLE_IMPLICIT_TOKEN",
                           "HUGGINGFACE_HUB_CACHE", "UNSET"}) {
    unsetenv(name);
  }
  const std::string scratch = NewFolder();
  setenv("HOME", "/home/me", 1);
  setenv("SCRATCH", scratch.c_str(), 1);
  setenv("A_1", "a b", 1);
  setenv("NESTED", "$A_1", 1);
  const auto with = [](const char* name, const char* value) {
    setenv(name, value, 1);
    return HubOptions::FromEnvironment();
  };
  EXPECT_EQ(with("XDG_CACHE_HOME", "$SCRATCH").cache, scratch + "/huggingface/hub");
  EXPECT_EQ(with("HF_HOME", "~/${A_1}x/$A_1-y").cache, "/home/me/a bx/a b-y/hub");
  EXPECT_EQ(with("HUGGINGFACE_HUB_CACHE", "/$A_1").cache, "/a b");
  for (const char* unchanged : {"/$UNSET/${UNSET}/$", "/${A_1/${}/$(id)/*", "~no-such-user/~"}) {
    EXPECT_EQ(with("HF_HUB_CACHE", unchanged).cache, unchanged);
  }
  EXPECT_EQ(with("HF_HUB_CACHE", "/$NESTED$A_1").cache, "/$A_1a b");
  EXPECT_EQ(with("HF_HUB_CACHE", "~root/c").cache, std::string(getpwnam("root")->pw_dir) + "/c");
  WriteFile(scratch + "/key", "from-file");
  EXPECT_EQ(with("HF_TOKEN_PATH", "${SCRATCH}/key").token, "from-file");
}

}  // namespace
}  // namespace layertap::testing
