#include "layertap/job/store/records.h"

#include <array>
#include <span>

#include "layertap/core/errors.h"
#include "layertap/core/hash.h"
#include "layertap/core/text.h"
#include "layertap/core/version.h"
#include "layertap/data/file_io.h"
#include "layertap/graph/serialize.h"
#include "layertap/proto/manifest.pb.h"

namespace layertap {
namespace {

// A message that ran out of memory is not safe to destroy, and an arena only frees its bytes.
template <typename Message>
class OnArena {
 public:
  Message& operator*() { return *message_; }
  Message* operator->() { return message_; }

 private:
  google::protobuf::Arena arena_;
  Message* message_ = google::protobuf::Arena::Create<Message>(&arena_);
};

// What comes before each message.
struct Frame {
  uint64_t length;
  uint64_t checksum;
};

std::string Record(const google::protobuf::MessageLite& message) {
  const std::string payload = message.SerializeAsString();
  const Frame frame = {payload.size(), Hash64(payload)};
  return std::string(reinterpret_cast<const char*>(&frame), sizeof frame) + payload;
}

class RecordReader {
 public:
  static absl::StatusOr<RecordReader> Open(const std::string& path) {
    LAYERTAP_ASSIGN_OR_RETURN(File file, File::Open(path));
    LAYERTAP_ASSIGN_OR_RETURN(const struct stat status, file.Stat());
    return RecordReader(std::move(file), status.st_size);
  }

  // DataLoss at the end of the file, and at a record that is torn or damaged.
  absl::Status Next(google::protobuf::MessageLite& message) {
    Frame frame{};
    if (size_ - offset_ < sizeof frame) return Damaged();
    LAYERTAP_RETURN_IF_ERROR(
        file_.ReadAt(offset_, {reinterpret_cast<char*>(&frame), sizeof frame}));
    offset_ += sizeof frame;
    if (frame.length > size_ - offset_) return Damaged();
    payload_.resize(frame.length);
    LAYERTAP_RETURN_IF_ERROR(file_.ReadAt(offset_, payload_));
    offset_ += frame.length;
    const bool whole = Hash64(payload_) == frame.checksum && message.ParseFromString(payload_);
    return whole ? absl::OkStatus() : Damaged();
  }

  absl::Status Damaged() const { return DataLoss(Quote(file_.path()), " is damaged"); }
  int64_t size() const { return size_; }

 private:
  RecordReader(File file, uint64_t size) : file_(std::move(file)), size_(size) {}

  File file_;
  uint64_t size_;
  uint64_t offset_ = 0;
  std::string payload_;
};

void Encode(const Digest& digest, proto::Digest& message) {
  message.set_high(digest.high);
  message.set_low(digest.low);
}

Digest Decode(const proto::Digest& message) { return {message.high(), message.low()}; }

template <typename Message>
void EncodeStamp(const Stamp& stamp, Message& message) {
  message.set_size(stamp.size);
  message.set_modified_ns(stamp.modified_ns);
  message.set_changed_ns(stamp.changed_ns);
  message.set_inode(stamp.inode);
}

template <typename Message>
Stamp DecodeStamp(const Message& message) {
  return {message.size(), message.modified_ns(), message.changed_ns(), message.inode()};
}

using FileMessages = google::protobuf::RepeatedPtrField<proto::JobState::File>;

void Encode(const std::vector<WrittenFile>& files, FileMessages& messages) {
  for (const WrittenFile& file : files) {
    proto::JobState::File& message = *messages.Add();
    message.set_name(file.name);
    message.set_bytes(file.bytes);
    message.set_sample(file.sample);
    Encode(file.content, *message.mutable_content());
  }
}

absl::StatusOr<std::vector<WrittenFile>> Decode(const FileMessages& messages) {
  std::vector<WrittenFile> files;
  for (const proto::JobState::File& message : messages) {
    if (message.name().find('/') != std::string::npos) return DataLoss("it names a file elsewhere");
    files.push_back({message.name(), message.bytes(), Decode(message.content()), message.sample()});
  }
  return files;
}

void AddFilesOfFormat1(const proto::JobState& state, Plan& plan) {
  if (state.finished_file_bytes().empty()) return;
  std::vector<std::string> names = plan.spec.layout.files();
  names.insert(names.end(), {std::string(kItemsFile), std::string(kSkippedFile)});
  for (int i = 0; i < std::ssize(names); ++i) {
    const bool sized = i < state.finished_file_bytes_size();
    plan.finished.files.push_back({names[i], sized ? state.finished_file_bytes(i) : -1});
    plan.replaced.push_back({names[i]});
  }
}

void Encode(const Outcome& outcome, std::string_view reason, std::span<const int64_t> lengths,
            proto::ItemOutcome& message) {
  message.set_state(static_cast<proto::ItemOutcome::State>(outcome.state));
  message.set_part(outcome.part);
  message.set_row(outcome.row);
  message.set_checksum(outcome.checksum);
  message.set_width(outcome.width);
  message.set_height(outcome.height);
  message.set_non_finite(outcome.non_finite);
  message.set_vanished(outcome.vanished);
  message.set_superseded(outcome.superseded);
  message.set_unreadable(outcome.unreadable);
  message.set_reason(reason);
  message.set_tokens(outcome.tokens);
  message.set_cut(outcome.cut);
  message.mutable_lengths()->Assign(lengths.begin(), lengths.end());
  message.set_offset(outcome.offset);
  if (outcome.content.known()) Encode(outcome.content, *message.mutable_content());
}

// False if the outcome is out of range for the plan.
bool Decode(const proto::ItemOutcome& message, int32_t part, int64_t item, Plan& plan) {
  if (!proto::ItemOutcome::State_IsValid(message.state())) return false;
  Outcome& outcome =
      plan.outcomes[item] = {.state = static_cast<Outcome::State>(message.state()),
                             .non_finite = message.non_finite(),
                             .vanished = message.vanished(),
                             .superseded = message.superseded(),
                             .unreadable = message.unreadable(),
                             .cut = message.cut(),
                             .part = message.state() == proto::ItemOutcome::DONE ? part : 0,
                             .row = message.row(),
                             .checksum = message.checksum(),
                             .width = message.width(),
                             .height = message.height(),
                             .tokens = message.tokens(),
                             .offset = message.offset(),
                             .content = Decode(message.content())};
  if (outcome.skipped()) plan.reasons[item] = message.reason();
  if (!outcome.done()) return true;
  if (std::holds_alternative<Preprocessing>(plan.spec.recipe) &&
      (outcome.width < 1 || outcome.height < 1))
    return false;
  const absl::StatusOr<int32_t> shape =
      plan.shapes.Add(plan.spec.layout, {message.lengths().begin(), message.lengths().end()});
  outcome.shape = shape.value_or(0);
  return shape.ok() && outcome.row >= 0 && outcome.offset >= 0 && part >= kFinishedFiles &&
         part < std::ssize(plan.parts);
}

void Encode(const FeatureSpec& spec, proto::JobSettings& message) {
  message.set_model_name(spec.model_name);
  message.set_model_hash(spec.model_hash);
  if (const auto* images = std::get_if<Preprocessing>(&spec.recipe))
    ToProto(*images, *message.mutable_preprocessing());
  if (const auto* texts = std::get_if<TextPreprocessing>(&spec.recipe))
    ToProto(*texts, *message.mutable_text_preprocessing());
  message.set_apply_exif(spec.apply_exif);
  message.set_precision(spec.precision);
  message.set_format(static_cast<int>(spec.layout.format));
  for (size_t i = 0; i < spec.layout.columns.size(); ++i) {
    const Column& column = spec.layout.columns[i];
    proto::JobSettings::Tap& tap = *message.add_taps();
    tap.set_name(column.name);
    tap.set_dtype(static_cast<int>(column.dtype));
    for (const int64_t size : column.shape) tap.add_shape(size);
    if (i >= spec.origins.size()) continue;
    tap.set_node(spec.origins[i].node);
    for (const std::string& pool : spec.origins[i].pools) tap.add_pools(pool);
  }
}

template <typename Enum>
bool InRange(int number, Enum last) {
  return number >= 0 && number <= static_cast<int>(last);
}

absl::StatusOr<FeatureSpec> Decode(const proto::JobSettings& message) {
  if (!InRange(message.format(), FeatureFormat::kParquet)) return DataLoss("its format is unknown");
  FeatureSpec spec = {.model_name = message.model_name(),
                      .model_hash = message.model_hash(),
                      .apply_exif = message.apply_exif(),
                      .precision = message.precision(),
                      .layout = {static_cast<FeatureFormat>(message.format())}};
  if (message.has_preprocessing()) {
    LAYERTAP_ASSIGN_OR_RETURN(spec.recipe, FromProto(message.preprocessing()));
  } else if (message.has_text_preprocessing()) {
    LAYERTAP_ASSIGN_OR_RETURN(spec.recipe, FromProto(message.text_preprocessing()));
  }
  for (const proto::JobSettings::Tap& tap : message.taps()) {
    if (!InRange(tap.dtype(), DType::kBool)) return DataLoss("a tap's type is unknown");
    spec.layout.columns.push_back(
        {tap.name(), static_cast<DType>(tap.dtype()), {tap.shape().begin(), tap.shape().end()}});
    if (!tap.node().empty())
      spec.origins.push_back({tap.node(), {tap.pools().begin(), tap.pools().end()}});
  }
  LAYERTAP_RETURN_IF_ERROR(CheckLayout(spec.layout));
  return spec;
}

void Encode(const TableOrigin& table, proto::JobState::Table& message) {
  message.set_path(table.path);
  message.set_shown_path(table.shown_path);
  message.set_temporary(table.temporary);
  EncodeStamp(table.stamp, *message.mutable_stamp());
  message.set_column(table.column);
  for (const std::string& edge : table.box) message.add_box(edge);
  message.set_base64(table.base64);
  message.set_texts(table.texts);
}

TableOrigin Decode(const proto::JobState::Table& message, std::shared_ptr<Spool> spool) {
  return {.path = message.path(),
          .shown_path = message.shown_path(),
          .temporary = message.temporary(),
          .stamp = DecodeStamp(message.stamp()),
          .column = message.column(),
          .box = {message.box().begin(), message.box().end()},
          .base64 = message.base64(),
          .texts = message.texts(),
          .spool = std::move(spool)};
}

std::string StateRecord(const Plan& plan) {
  OnArena<proto::JobState> owner;
  proto::JobState& state = *owner;
  state.set_format_version(kFolderFormatVersion);
  Encode(plan.spec, *state.mutable_settings());
  state.set_id(plan.id);
  state.set_follows(plan.follows);
  state.set_request(plan.request);
  state.set_complete(plan.complete);
  for (const Source& source : plan.items.sources()) {
    proto::JobState::Source& message = *state.add_sources();
    message.set_kind(static_cast<int>(source.kind));
    message.set_root(source.root);
    message.set_shown_root(source.shown_root);
    for (const std::string& array : source.arrays) message.add_arrays(array);
    for (const Stamp& stamp : source.stamps) EncodeStamp(stamp, *message.add_stamps());
    message.set_member(source.member);
    message.set_passed_over(source.passed_over);
    if (source.table) Encode(*source.table, *message.mutable_table());
  }
  state.set_item_count(plan.items.size());
  for (const std::string& part : plan.parts) state.add_parts(part);
  const FeatureExtent& extent = plan.finished.extent;
  state.set_finished_rows(extent.rows);
  if (plan.spec.layout.varies()) {
    state.mutable_finished_column_bytes()->Assign(extent.column_bytes.begin(),
                                                  extent.column_bytes.end());
  }
  Encode(plan.finished.files, *state.mutable_finished_files());
  Encode(plan.replaced, *state.mutable_replaced_files());
  state.mutable_other_files()->Assign(plan.other_files.begin(), plan.other_files.end());
  state.set_build(plan.build);
  state.set_max_pixels(plan.max_pixels);
  state.set_passed_over(plan.passed_over);
  for (const std::string& backend : plan.backends) state.add_backends(backend);
  for (const std::string& build : plan.builds) state.add_builds(build);
  return Record(state);
}

absl::StatusOr<Plan> DecodeState(const proto::JobState& state) {
  Plan plan = {.id = state.id(),
               .follows = state.follows(),
               .request = state.request(),
               .complete = state.complete(),
               .parts = {state.parts().begin(), state.parts().end()},
               .finished = {.extent = {state.finished_rows(),
                                       {state.finished_column_bytes().begin(),
                                        state.finished_column_bytes().end()}}},
               .format_version = static_cast<int>(state.format_version()),
               .build = state.build(),
               .max_pixels = state.max_pixels(),
               .passed_over = state.passed_over(),
               .other_files = {state.other_files().begin(), state.other_files().end()},
               .backends = {state.backends().begin(), state.backends().end()},
               .builds = {state.builds().begin(), state.builds().end()}};
  LAYERTAP_ASSIGN_OR_RETURN(plan.spec, Decode(state.settings()));
  if (plan.spec.layout.varies() && state.finished_rows() > 0 &&
      state.finished_column_bytes_size() != std::ssize(plan.spec.layout.columns))
    return DataLoss("the sizes of its taps are missing");
  LAYERTAP_ASSIGN_OR_RETURN(plan.finished.files, Decode(state.finished_files()));
  LAYERTAP_ASSIGN_OR_RETURN(plan.replaced, Decode(state.replaced_files()));
  AddFilesOfFormat1(state, plan);
  const auto spool = std::make_shared<Spool>();
  for (const proto::JobState::Source& source : state.sources()) {
    if (!InRange(source.kind(), source.has_table() ? Source::Kind::kCells : Source::Kind::kArrays))
      return DataLoss("an input's kind is unknown");
    std::vector<Stamp> stamps;
    for (const proto::JobState::Stamp& stamp : source.stamps())
      stamps.push_back(DecodeStamp(stamp));
    plan.items.AddSource(
        {static_cast<Source::Kind>(source.kind()),
         source.root(),
         source.shown_root(),
         {source.arrays().begin(), source.arrays().end()},
         std::move(stamps),
         source.member(),
         source.passed_over(),
         source.has_table() ? std::optional(Decode(source.table(), spool)) : std::nullopt});
  }
  return plan;
}

// Returns the record's size, roughly.
absl::StatusOr<int64_t> EncodeItem(const Plan& plan, int64_t index,
                                   proto::ItemBlock::Item& message) {
  const Item item = plan.items[index];
  message.set_source(item.source);
  message.set_key(item.key);
  EncodeStamp(item.stamp, message);
  message.set_position(item.position);
  if (item.cls) message.set_cls(*item.cls);
  if (item.txt) message.set_txt(*item.txt);
  if (item.problem) message.set_problem(*item.problem);
  message.set_null_text(item.null);
  if (item.box) {
    for (const int32_t edge : item.box->edges()) message.add_box(edge);
  }
  if (item.fields) {
    LAYERTAP_ASSIGN_OR_RETURN(*message.mutable_fields(),
                              plan.items.sources()[item.source].table->spool->Read(*item.fields));
  }
  const Outcome& outcome = plan.outcomes[index];
  std::span<const int64_t> lengths;
  if (outcome.done()) lengths = plan.shapes[outcome.shape].lengths;
  Encode(outcome, outcome.skipped() ? plan.reasons.at(index) : "", lengths,
         *message.mutable_outcome());
  return message.ByteSizeLong();
}

// False if the item does not fit the plan.
absl::StatusOr<bool> DecodeItem(const proto::ItemBlock::Item& message, Plan& plan) {
  if (message.source() < 0 || message.source() >= std::ssize(plan.items.sources())) return false;
  Item item = {message.source(), message.key(), DecodeStamp(message), message.position()};
  if (message.has_cls()) item.cls = message.cls();
  if (message.has_txt()) item.txt = message.txt();
  if (message.has_problem()) item.problem = message.problem();
  item.null = message.null_text();
  if (message.box_size() == 4) {
    item.box = {message.box(0), message.box(1), message.box(2), message.box(3)};
    if (item.box->width() < 1 || item.box->height() < 1) return false;
  }
  if (message.has_fields()) {
    const std::optional<TableOrigin>& table = plan.items.sources()[item.source].table;
    if (!table) return false;
    LAYERTAP_ASSIGN_OR_RETURN(item.fields, table->spool->Add(message.fields()));
  }
  plan.items.Add(item);
  plan.outcomes.emplace_back();
  return Decode(message.outcome(), message.outcome().part(), plan.items.size() - 1, plan);
}

}  // namespace

absl::Status WritePlan(const Plan& plan, const std::string& path) {
  constexpr int64_t kBlockBytes = 1 << 16;
  LAYERTAP_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  LAYERTAP_RETURN_IF_ERROR(file.Append(StateRecord(plan)));
  for (int64_t index = 0; index < plan.items.size();) {
    OnArena<proto::ItemBlock> block;
    for (int64_t bytes = 0; index < plan.items.size() && bytes < kBlockBytes; ++index) {
      LAYERTAP_ASSIGN_OR_RETURN(const int64_t added, EncodeItem(plan, index, *block->add_items()));
      bytes += added;
    }
    LAYERTAP_RETURN_IF_ERROR(file.Append(Record(*block)));
  }
  return file.Commit();
}

absl::StatusOr<Plan> ReadPlan(const std::string& path, bool with_items) {
  LAYERTAP_ASSIGN_OR_RETURN(RecordReader reader, RecordReader::Open(path));
  OnArena<proto::JobState> owner;
  proto::JobState& state = *owner;
  LAYERTAP_RETURN_IF_ERROR(reader.Next(state));
  if (state.format_version() > kFolderFormatVersion) {
    return FailedPrecondition(Quote(path), " has format version ", state.format_version(),
                              ", and this release reads up to ", kFolderFormatVersion,
                              ": upgrade Layertap");
  }
  absl::StatusOr<Plan> plan = DecodeState(state);
  if (!plan.ok()) return DataLoss(Quote(path), " is damaged: ", plan.status().message());
  if (!with_items) return plan;
  if (state.item_count() < 0 || state.item_count() > reader.size()) return reader.Damaged();
  plan->outcomes.reserve(state.item_count());
  while (plan->items.size() < state.item_count()) {
    OnArena<proto::ItemBlock> block;
    LAYERTAP_RETURN_IF_ERROR(reader.Next(*block));
    for (const proto::ItemBlock::Item& item : block->items()) {
      LAYERTAP_ASSIGN_OR_RETURN(const bool fits, DecodeItem(item, *plan));
      if (!fits) return reader.Damaged();
    }
  }
  return plan;
}

std::string EncodeJournalEntry(const std::string& plan_id, const std::string& backend,
                               const std::vector<ItemResult>& results) {
  OnArena<proto::JournalEntry> owner;
  proto::JournalEntry& entry = *owner;
  entry.set_state_id(plan_id);
  entry.set_backend(backend);
  entry.set_build(kVersion);
  for (const ItemResult& result : results) {
    entry.add_items(result.item);
    Encode(result.outcome, result.reason, result.lengths, *entry.add_outcomes());
  }
  return Record(entry);
}

absl::Status ApplyJournal(const std::string& path, const std::string& part, Plan& plan) {
  LAYERTAP_ASSIGN_OR_RETURN(RecordReader reader, RecordReader::Open(path));
  const int32_t number = std::ranges::find(plan.parts, part) - plan.parts.begin();
  while (true) {
    OnArena<proto::JournalEntry> owner;
    proto::JournalEntry& entry = *owner;
    const absl::Status status = reader.Next(entry);
    if (!status.ok()) return absl::IsDataLoss(status) ? absl::OkStatus() : status;
    if (entry.state_id() != plan.id) return absl::OkStatus();
    if (entry.items_size() != entry.outcomes_size()) return reader.Damaged();
    if (number == std::ssize(plan.parts)) plan.parts.push_back(part);
    plan.backends.insert(entry.backend());
    plan.builds.insert(entry.build());
    for (int i = 0; i < entry.items_size(); ++i) {
      const int64_t item = entry.items(i);
      if (item < 0 || item >= plan.items.size()) return reader.Damaged();
      if (!plan.outcomes[item].pending()) continue;
      if (!Decode(entry.outcomes(i), number, item, plan)) return reader.Damaged();
    }
  }
}

}  // namespace layertap
