// What lets many threads share the host's work. A test that needs threads to run at once makes them
// wait for each other.
#include <archive.h>
#include <archive_entry.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <numeric>
#include <set>

#include "absl/strings/str_cat.h"
#include "layertap/core/ordered_loop.h"
#include "layertap/data/sources/listing.h"
#include "layertap/graph/layers.h"
#include "layertap/kernels/backend.h"
#include "layertap/stream/feature_stream.h"
#include "layertap/stream/input_ring.h"
#include "layertap/stream/loader.h"
#include "layertap/tests/support/scratch.h"
#include "layertap/tests/support/status.h"

namespace layertap {
namespace {

using testing::FailsWith;
using testing::Must;

// Holds threads until `size` are inside at once, and counts the most that ever were.
class Crowd {
 public:
  explicit Crowd(int size) : size_(size) {}

  void Join() {
    std::unique_lock lock(mutex_);
    most_ = std::max(most_, ++inside_);
    if (inside_ == size_) grown_.notify_all();
    const auto is_full = [&] { return most_ >= size_ || gave_up_; };
    if (!grown_.wait_for(lock, std::chrono::seconds(60), is_full)) gave_up_ = true;
    --inside_;
  }
  int most() const { return most_; }

 private:
  const int size_;
  std::mutex mutex_;
  std::condition_variable grown_;
  int inside_ = 0;
  int most_ = 0;
  bool gave_up_ = false;
};

TEST(OrderedLoop, PreparesOnAllItsThreadsAndFinishesInOrder) {
  for (const int threads : {1, 5}) {
    OrderedLoop loop(threads);
    Crowd crowd(threads);
    std::vector<int64_t> slots(loop.slots());
    std::vector<int64_t> finished;
    const auto prepare = [&](int64_t task, int slot) {
      crowd.Join();
      slots[slot] = task;
      return absl::OkStatus();
    };
    const auto finish = [&](int64_t, int slot) {
      finished.push_back(slots[slot]);
      return absl::OkStatus();
    };
    Must(loop.Run(300, {prepare, finish}));
    std::vector<int64_t> all(300);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_EQ(finished, all);
    EXPECT_EQ(crowd.most(), threads);
  }
}

TEST(OrderedLoop, EndsAtTheFirstErrorAndCanRunAgain) {
  OrderedLoop loop(3);
  int64_t finished = 0;
  const auto finish = [&](int64_t, int) {
    ++finished;
    return absl::OkStatus();
  };
  const auto fail = [](int64_t task, int) {
    return task < 7 ? absl::OkStatus() : absl::InternalError(absl::StrCat("task ", task));
  };
  EXPECT_TRUE(FailsWith(loop.Run(20, {fail, finish}), {"task 7"}));
  EXPECT_EQ(finished, 7);
  const auto run_out = [](int64_t, int) -> absl::Status { throw std::bad_alloc(); };
  EXPECT_TRUE(FailsWith(loop.Run(20, {run_out, finish}), {"out of memory"}));
  Must(loop.Run(7, {fail, finish}));
  EXPECT_EQ(finished, 14);
}

TEST(OrderedLoop, ItsOwnerCanEndTasksThatNeverFinish) {
  for (const int threads : {1, 2}) {
    OrderedLoop loop(threads);
    const auto spin = [&](int64_t, int) {
      while (loop.Check().ok()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      return loop.Check();
    };
    const auto stop = [] { return absl::CancelledError("enough"); };
    EXPECT_TRUE(FailsWith(loop.Run(9, {spin, spin, stop}), {"enough"}));
  }
}

TEST(OrderedLoop, LargeBlocksGetFewerSlots) {
  EXPECT_EQ(OrderedLoop::ForBlocks(500, 1 << 20).slots(), 10);
  EXPECT_EQ(OrderedLoop::ForBlocks(500, 1 << 30).slots(), 1);
}

TEST(InputRing, ReusesItsBuffersAndKeepsOnlySoMany) {
  std::vector<std::weak_ptr<std::byte>> made;
  auto ring = std::make_shared<InputRing>(
      [&](int64_t bytes) {
        Buffer buffer = Must(AllocateHost(bytes));
        made.emplace_back(buffer);
        return buffer;
      },
      2);
  const auto alive = [&] {
    return std::ranges::count(made, false, &std::weak_ptr<std::byte>::expired);
  };
  for (const int64_t bytes : {100, 100, 50, 100}) Must(ring->Take(bytes));
  EXPECT_EQ(made.size(), 1);
  std::vector leases = {Must(ring->Take(200))};
  EXPECT_EQ(made.size(), 2);
  EXPECT_EQ(alive(), 1);
  for (int i = 0; i < 3; ++i) leases.push_back(Must(ring->Take(200)));
  leases.resize(1);
  EXPECT_EQ(alive(), 3);
  ring.reset();
  EXPECT_EQ(alive(), 1);
}

// An item is its number as a float, except that every seventh cannot be read.
class NumberReader final : public Reader {
 public:
  explicit NumberReader(int64_t size, Crowd* crowd = nullptr) : size_(size), crowd_(crowd) {}

  int64_t size() const override { return size_; }
  std::string NameOf(int64_t item) const override { return absl::StrCat(item); }
  Fetch Start(int64_t item) override {
    return [this, item]() -> absl::StatusOr<std::vector<Content>> {
      if (crowd_ != nullptr) crowd_->Join();
      if (item % 7 == 3) return absl::NotFoundError("gone");
      return std::vector<Content>{Tensor::Scalar(static_cast<float>(item))};
    };
  }

 private:
  int64_t size_;
  Crowd* crowd_;
};

struct CrowdedRecipe final : Recipe {
  explicit CrowdedRecipe(int size) : crowd(size) {}
  absl::StatusOr<ItemSize> Prepare(const Content& content,
                                   std::span<std::byte> row) const override {
    crowd.Join();
    return Recipe::Prepare(content, row);
  }

  mutable Crowd crowd;
};

FeatureStream Doubler(std::shared_ptr<const Recipe> recipe, int threads) {
  GraphBuilder builder;
  builder.Output("y", builder.Input("x", DType::kF32, {kBatch, 1}) * 2);
  const Model model = Must(std::move(builder).Build());
  return {std::make_shared<const Executor>(
              Must(Executor::Create(model, {.devices = "cpu:0", .batch_size = 16}))),
          {std::move(recipe)},
          threads};
}

// Checks each row of a pass, and returns where its batches' inputs lay.
std::set<const std::byte*> RunNumbers(const FeatureStream& stream, NumberReader reader,
                                      std::vector<Tensor>* kept = nullptr) {
  std::set<const std::byte*> addresses;
  std::vector<float> found;
  const auto on_batch = [&](const StreamedBatch& batch) {
    addresses.insert(batch.inputs.Find("x")->address());
    if (kept != nullptr) kept->push_back(*batch.inputs.Find("x"));
    for (const float value : batch.features.Find("y")->ToFloats()) found.push_back(value);
    return absl::OkStatus();
  };
  Must(stream.Run(reader, {.on_batch = on_batch}));
  std::vector<float> expected;
  for (int i = 0; i < reader.size(); ++i) {
    if (i % 7 != 3) expected.push_back(static_cast<float>(2 * i));
  }
  EXPECT_EQ(found, expected);
  return addresses;
}

TEST(Stream, PreparesAsManyItemsAtOnceAsItHasThreads) {
  const auto recipe = std::make_shared<const CrowdedRecipe>(100);
  RunNumbers(Doubler(recipe, 100), NumberReader(600));
  EXPECT_EQ(recipe->crowd.most(), 100);
}

TEST(Stream, HoldsNoMoreFilesOpenThanItsLimit) {
  Crowd readers(kMaxReads);
  RunNumbers(Doubler(std::make_shared<const Recipe>(), 150), NumberReader(600, &readers));
  EXPECT_EQ(readers.most(), kMaxReads);
}

TEST(Stream, UsesAFewBuffersForAllPassesButNeverOneThatIsStillHeld) {
  const FeatureStream stream = Doubler(std::make_shared<const Recipe>(), 2);
  std::set<const std::byte*> addresses = RunNumbers(stream, NumberReader(800));
  addresses.merge(RunNumbers(stream, NumberReader(800)));
  EXPECT_LE(addresses.size(), BatchesAhead(16, 2) + kBatchesInFlight);
  std::vector<Tensor> kept;
  EXPECT_EQ(RunNumbers(stream, NumberReader(800), &kept).size(), 50);
  EXPECT_EQ(kept[0].ToFloats()[3], 4);
}

class ArchiveTest : public ::testing::Test {
 protected:
  static constexpr int kMembers = 6;
  static constexpr int kSparse = 4;

  // Of many lengths, so that members end anywhere in a block. One has a hole.
  static std::string Member(int number) {
    std::string bytes(7000 * number + 511, static_cast<char>('a' + number));
    if (number == kSparse) std::memset(&bytes[1024], 0, 8192);
    return bytes;
  }

  std::string Write(const std::string& name, int format, int filter = ARCHIVE_FILTER_NONE) const {
    std::string path = absl::StrCat(folder_, "/", name);
    archive* tar = archive_write_new();
    archive_write_set_format(tar, format);
    archive_write_add_filter(tar, filter);
    EXPECT_EQ(archive_write_open_filename(tar, path.c_str()), ARCHIVE_OK);
    for (int i = 0; i < kMembers; ++i) {
      const std::string bytes = Member(i);
      archive_entry* entry = archive_entry_new();
      archive_entry_set_pathname(entry, (std::string(40 * i + 1, 'n') + ".jpg").c_str());
      archive_entry_set_mode(entry, AE_IFREG | 0644);
      archive_entry_set_size(entry, std::ssize(bytes));
      if (i == kSparse) {
        archive_entry_sparse_add_entry(entry, 0, 1024);
        archive_entry_sparse_add_entry(entry, 9216, std::ssize(bytes) - 9216);
      }
      EXPECT_EQ(archive_write_header(tar, entry), ARCHIVE_OK);
      archive_write_data(tar, bytes.data(), bytes.size());
      archive_entry_free(entry);
    }
    EXPECT_EQ(archive_write_free(tar), ARCHIVE_OK);
    return path;
  }

  std::vector<TarReader::Finish> StartAll(const std::vector<std::string>& paths) {
    items_ = Must(ListImages(paths, {.threads = 3})).items;
    TarReader reader;
    std::vector<TarReader::Finish> members(items_.size());
    for (int64_t i = 0; i < items_.size(); ++i)
      members[i] = reader.Start(items_.sources()[items_[i].source], items_[i]);
    return members;
  }

  const std::string folder_ = testing::NewFolder();
  ItemList items_;
};

TEST_F(ArchiveTest, MembersOfEveryKindOfArchiveCanBeFinishedInAnyOrder) {
  const std::vector<std::string> paths = {
      Write("pax.tar", ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE),
      Write("gzip.tar.gz", ARCHIVE_FORMAT_TAR_GNUTAR, ARCHIVE_FILTER_GZIP),
      Write("gnu.tar", ARCHIVE_FORMAT_TAR_GNUTAR),
      Write("misnamed.tar", ARCHIVE_FORMAT_TAR_GNUTAR, ARCHIVE_FILTER_ZSTD)};
  const std::vector<TarReader::Finish> members = StartAll(paths);
  ASSERT_EQ(members.size(), paths.size() * kMembers);
  for (int i = std::ssize(members) - 1; i >= 0; --i) {
    const int archive = i / kMembers;
    EXPECT_EQ(items_.sources()[items_[i].source].shown_root, paths[archive]);
    EXPECT_EQ(items_[i].stamp.inode != 0, archive % 2 == 0 && i != kSparse) << i;
    EXPECT_TRUE(Must(members[i]()) == Member(i % kMembers)) << i;
  }
}

TEST_F(ArchiveTest, AnArchiveThatIsWrittenToWhileItIsOpenGivesNoMoreMembers) {
  const std::string path = Write("a.tar", ARCHIVE_FORMAT_TAR_GNUTAR);
  const std::vector<TarReader::Finish> members = StartAll({path});
  EXPECT_EQ(Must(members[0]()), Member(0));
  std::fstream(path, std::ios::in | std::ios::out).seekp(2000) << "x";
  EXPECT_TRUE(absl::IsAborted(members[1]().status()));
}

TEST_F(ArchiveTest, AnArchiveThatIsRemovedWhileItIsOpenIsReadToItsEnd) {
  const std::string path = Write("a.tar", ARCHIVE_FORMAT_TAR_GNUTAR);
  const std::vector<TarReader::Finish> members = StartAll({path});
  EXPECT_EQ(Must(members[0]()), Member(0));
  std::filesystem::remove(path);
  EXPECT_EQ(Must(members[1]()), Member(1));
}

}  // namespace
}  // namespace layertap
