// Downloads, against a mock of the hub on the loopback interface.
#include <unistd.h>

#include <cstdlib>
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
  }

  absl::StatusOr<std::string> Fetch(const std::vector<std::string>& names = {"weights"},
                                    std::string_view id = "owner/name") {
    return Must(HubRepository::Open(id, options_)).Fetch(names);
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

  MockServer server_{Serve};
  HubOptions options_ = {.endpoint = server_.url(),
                         .cache = NewFolder() + "/hub",
                         .attempts = 3,
                         .first_wait = std::chrono::milliseconds(1)};
  std::vector<std::string> messages_;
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
  EXPECT_FALSE(Exists(Blob() + ".incomplete"));
  EXPECT_EQ(last, "owner/name/onnx/weights 10000/10000 done");
}

TEST_F(Hub, WhatIsCachedNeedsNoRequest) {
  Must(Fetch({"absent", "weights"}));
  EXPECT_EQ(Requests(), "HEAD HEAD GET");
  EXPECT_TRUE(IsOk(Fetch({"never-asked", "weights"})));
  EXPECT_TRUE(FailsWith(Fetch({"absent"}), {"'owner/name' has no absent"}));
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
  EXPECT_EQ(messages_.back(), "owner/name/weights: the server answered HTTP 429; trying again");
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

}  // namespace
}  // namespace layertap::testing
