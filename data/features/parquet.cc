// liblayertap_parquet.so
#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/util/io_util.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_reader.h>
#include <parquet/file_writer.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <map>
#include <new>
#include <span>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/ordered_loop.h"
#include "layertap/core/text.h"
#include "layertap/data/features/output_file.h"
#include "layertap/data/features/parquet_library.h"
#include "layertap/data/tables/arrow_readers.h"

namespace layertap {
namespace {

constexpr int64_t kRowGroupBytes = 16 << 20;

std::shared_ptr<arrow::DataType> ElementType(DType dtype) {
  switch (dtype) {
    case DType::kF16:
      return arrow::float16();
    case DType::kF32:
      return arrow::float32();
    case DType::kI32:
      return arrow::int32();
    case DType::kI64:
      return arrow::int64();
    default:
      return arrow::uint8();
  }
}

// A plain list's offsets would overflow in a reader that joins row groups of 2^31 values.
std::shared_ptr<arrow::DataType> ListType(const Column& column) {
  if (column.varies()) return arrow::large_list(ElementType(column.dtype));
  return arrow::fixed_size_list(ElementType(column.dtype), ElementCount(column.shape));
}

// `values` holds the rows of the layout's column with this index, and must outlive the result.
arrow::Result<std::shared_ptr<arrow::Array>> ListArray(const Column& column, size_t index,
                                                       RowShapeSpan rows, std::string_view values) {
  auto buffer = std::make_shared<arrow::Buffer>(values);
  // A column may start at any byte, after one of a narrower type.
  if (buffer->address() % ByteSize(column.dtype) != 0) {
    ARROW_ASSIGN_OR_RAISE(buffer, buffer->CopySlice(0, buffer->size()));
  }
  const auto elements = arrow::MakeArray(arrow::ArrayData::Make(
      ElementType(column.dtype), buffer->size() / ByteSize(column.dtype), {nullptr, buffer}, 0));
  if (!column.varies())
    return std::make_shared<arrow::FixedSizeListArray>(ListType(column), rows.size(), elements);
  std::vector<int64_t> offsets(rows.size() + 1);
  for (size_t row = 0; row < rows.size(); ++row)
    offsets[row + 1] = offsets[row] + ElementCount(rows[row]->shapes[index]);
  return std::make_shared<arrow::LargeListArray>(
      ListType(column), rows.size(), arrow::Buffer::FromVector(std::move(offsets)), elements);
}

arrow::Result<std::shared_ptr<arrow::Array>> ShapeArray(size_t index, RowShapeSpan rows) {
  const auto lengths = std::make_shared<arrow::Int64Builder>();
  arrow::ListBuilder shapes(arrow::default_memory_pool(), lengths);
  for (const RowShape* row : rows) {
    ARROW_RETURN_NOT_OK(shapes.Append());
    ARROW_RETURN_NOT_OK(lengths->AppendValues(row->shapes[index]));
  }
  return shapes.Finish();
}

template <typename Builder, typename Convert>
arrow::Result<std::shared_ptr<arrow::Array>> BuildLabels(std::span<const RowOrigin> rows,
                                                         size_t column, const Convert& convert) {
  Builder builder;
  for (const RowOrigin& row : rows) {
    const std::optional<std::string>& value = row.labels[column];
    ARROW_RETURN_NOT_OK(value ? builder.Append(convert(*value)) : builder.AppendNull());
  }
  return builder.Finish();
}

template <typename Number>
Number NumberIn(std::string_view text) {
  Number number{};
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

arrow::Result<std::shared_ptr<arrow::Array>> LabelArray(std::span<const RowOrigin> rows,
                                                        size_t column, Cell::Kind kind) {
  const auto as_it_is = [](std::string_view text) { return text; };
  switch (kind) {
    case Cell::Kind::kInteger:
      return BuildLabels<arrow::Int64Builder>(rows, column, NumberIn<int64_t>);
    case Cell::Kind::kReal:
      return BuildLabels<arrow::DoubleBuilder>(rows, column, NumberIn<double>);
    case Cell::Kind::kBoolean:
      return BuildLabels<arrow::BooleanBuilder>(
          rows, column, [](std::string_view text) { return text == "true"; });
    case Cell::Kind::kBytes:
      return BuildLabels<arrow::BinaryBuilder>(rows, column, as_it_is);
    case Cell::Kind::kNull:
    case Cell::Kind::kText:
    case Cell::Kind::kNested:
      break;
  }
  return BuildLabels<arrow::StringBuilder>(rows, column, as_it_is);
}

// Arrow reports some errors by status and others by exception. A fault of the machine does not get
// `code`: as kDataLoss, it would have all of a sound file's rows computed again.
template <typename Step>
absl::Status Guarded(absl::StatusCode code, std::string_view action, const std::string& path,
                     const Step& step) {
  std::string reason;
  try {
    const arrow::Status status = step();
    if (status.ok()) return absl::OkStatus();
    reason = status.ToString();
    const int number = arrow::internal::ErrnoFromStatus(status);
    if (number != 0 && number != ENOENT) code = absl::StatusCode::kUnavailable;
    if (status.IsOutOfMemory()) code = absl::StatusCode::kResourceExhausted;
  } catch (const std::bad_alloc&) {
    code = absl::StatusCode::kResourceExhausted;
    reason = "out of memory";
  } catch (const std::exception& error) {
    reason = error.what();
  }
  return absl::Status(code,
                      absl::StrCat("cannot ", action, " ", Quote(path), ": ", Printable(reason)));
}

class StringSink final : public arrow::io::OutputStream {
 public:
  explicit StringSink(std::string& bytes) : bytes_(bytes) { bytes_.clear(); }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return std::ssize(bytes_); }
  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    bytes_.append(static_cast<const char*>(data), size);
    return arrow::Status::OK();
  }

 private:
  std::string& bytes_;
};

std::shared_ptr<parquet::FileMetaData> FooterOf(std::string_view file) {
  return parquet::ReadMetaData(
      std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(file)));
}

// Arrow encodes a file on one thread, and slowly. So each block becomes a whole file in memory,
// with one row group, and the result is their column chunks under one footer.
class ParquetWriter final : public FeatureWriter {
 public:
  ParquetWriter(FeatureLayout layout, LabelLayout labels, std::string path)
      : layout_(std::move(layout)), labels_(std::move(labels)), path_(std::move(path)) {}

  absl::Status Open() {
    arrow::FieldVector fields = {arrow::field("path", arrow::utf8(), false)};
    for (const Column& column : layout_.columns) {
      fields.push_back(
          arrow::field(column.name, ListType(column), false,
                       arrow::key_value_metadata({"shape"}, {ToString(column.shape)})));
      if (!column.varies()) continue;
      fields.push_back(arrow::field(absl::StrCat(column.name, kParquetShapeEnding),
                                    arrow::list(arrow::int64()), false));
    }
    std::string vanished = "vanished";
    while (std::ranges::count(layout_.columns, vanished, &Column::name) > 0) vanished += '_';
    fields.push_back(arrow::field(vanished, arrow::boolean(), false));
    for (size_t i = 0; i < labels_.columns.size(); ++i) {
      LAYERTAP_RETURN_IF_ERROR(Write([&] {
        ARROW_ASSIGN_OR_RAISE(const auto empty, LabelArray({}, i, labels_.columns[i].kind));
        fields.push_back(arrow::field(labels_.columns[i].name, empty->type()));
        return arrow::Status::OK();
      }));
    }
    schema_ = arrow::schema(fields);
    // Features are dense floats, which neither dictionaries nor compression shrink.
    properties_ = parquet::WriterProperties::Builder()
                      .disable_dictionary()
                      ->disable_statistics()
                      ->disable_write_page_index()
                      ->set_size_statistics_level(parquet::SizeStatisticsLevel::None)
                      ->build();
    LAYERTAP_RETURN_IF_ERROR(Write([&] {
      std::string file;
      ARROW_RETURN_NOT_OK(EncodeFile({}, file));
      empty_ = FooterOf(file);
      footer_ = parquet::FileMetaDataBuilder::Make(empty_->schema(), properties_);
      return arrow::Status::OK();
    }));
    LAYERTAP_ASSIGN_OR_RETURN(file_, OutputFile::Create(path_));
    return file_->Append("PAR1");
  }

  int64_t block_bytes() const override { return kRowGroupBytes; }

  absl::Status Encode(RowBlock& block) const override {
    SplitColumns(layout_, block);
    // Growing by doubling would take twice the room.
    block.scratch.reserve(block.bytes.size() + block.bytes.size() / 16);
    LAYERTAP_RETURN_IF_ERROR(Write([&] {
      ARROW_ASSIGN_OR_RAISE(const arrow::ArrayVector arrays, ArraysOf(block));
      return EncodeFile(arrays, block.scratch);
    }));
    block.bytes.swap(block.scratch);
    return absl::OkStatus();
  }

  absl::Status Append(const RowBlock& block) override {
    std::vector<std::string_view> chunks;
    LAYERTAP_RETURN_IF_ERROR(Write([&] {
      const std::shared_ptr<parquet::FileMetaData> footer = FooterOf(block.bytes);
      const std::unique_ptr<parquet::RowGroupMetaData> group = footer->RowGroup(0);
      parquet::RowGroupMetaDataBuilder& moved = *footer_->AppendRowGroup();
      moved.set_num_rows(group->num_rows());
      int64_t offset = file_->size();
      for (int i = 0; i < group->num_columns(); ++i) {
        const std::unique_ptr<parquet::ColumnChunkMetaData> chunk = group->ColumnChunk(i);
        std::map<parquet::Encoding::type, int32_t> pages;
        for (const parquet::PageEncodingStats& stats : chunk->encoding_stats())
          pages[stats.encoding] += stats.count;
        const int64_t bytes = chunk->total_compressed_size();
        moved.NextColumnChunk()->Finish(chunk->num_values(), /*dictionary_page_offset=*/0,
                                        /*index_page_offset=*/-1, offset, bytes,
                                        chunk->total_uncompressed_size(), /*has_dictionary=*/false,
                                        /*dictionary_fallback=*/false, {}, pages);
        chunks.push_back(std::string_view(block.bytes).substr(chunk->data_page_offset(), bytes));
        offset += bytes;
      }
      moved.Finish(group->total_byte_size());
      return arrow::Status::OK();
    }));
    for (const std::string_view chunk : chunks) LAYERTAP_RETURN_IF_ERROR(file_->Append(chunk));
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Digest>> Finish() override {
    std::string footer;
    LAYERTAP_RETURN_IF_ERROR(Write([&] {
      StringSink sink(footer);
      parquet::WriteFileMetaData(*footer_->Finish(empty_->key_value_metadata()), &sink);
      return arrow::Status::OK();
    }));
    LAYERTAP_RETURN_IF_ERROR(file_->Append(footer));
    LAYERTAP_ASSIGN_OR_RETURN(const Digest hash, file_->Finish());
    return std::vector{hash};
  }

 private:
  template <typename Step>
  absl::Status Write(const Step& step) const {
    return Guarded(absl::StatusCode::kUnavailable, "write", path_, step);
  }

  // In the order of the schema. The features stay in the block.
  arrow::Result<arrow::ArrayVector> ArraysOf(const RowBlock& block) const {
    arrow::StringBuilder paths;
    arrow::BooleanBuilder vanished;
    for (const RowOrigin& origin : block.origins) {
      ARROW_RETURN_NOT_OK(paths.Append(origin.path));
      ARROW_RETURN_NOT_OK(vanished.Append(origin.vanished));
    }
    arrow::ArrayVector arrays(1);
    ARROW_RETURN_NOT_OK(paths.Finish(arrays.data()));
    std::string_view rest = block.bytes;
    for (size_t i = 0; i < layout_.columns.size(); ++i) {
      const Column& column = layout_.columns[i];
      const int64_t bytes = TotalBytes(block.shapes, i);
      ARROW_ASSIGN_OR_RAISE(arrays.emplace_back(),
                            ListArray(column, i, block.shapes, rest.substr(0, bytes)));
      rest.remove_prefix(bytes);
      if (!column.varies()) continue;
      ARROW_ASSIGN_OR_RAISE(arrays.emplace_back(), ShapeArray(i, block.shapes));
    }
    ARROW_RETURN_NOT_OK(vanished.Finish(&arrays.emplace_back()));
    for (size_t i = 0; i < labels_.columns.size(); ++i) {
      ARROW_ASSIGN_OR_RAISE(arrays.emplace_back(),
                            LabelArray(block.origins, i, labels_.columns[i].kind));
    }
    return arrays;
  }

  // A file with one row group, or with none if there is no array.
  arrow::Status EncodeFile(const arrow::ArrayVector& arrays, std::string& file) const {
    ARROW_ASSIGN_OR_RAISE(
        const auto writer,
        parquet::arrow::FileWriter::Open(
            *schema_, arrow::default_memory_pool(), std::make_shared<StringSink>(file), properties_,
            parquet::ArrowWriterProperties::Builder().store_schema()->build()));
    if (!arrays.empty()) ARROW_RETURN_NOT_OK(writer->NewRowGroup());
    for (const auto& array : arrays) ARROW_RETURN_NOT_OK(writer->WriteColumnChunk(*array));
    return writer->Close();
  }

  const FeatureLayout layout_;
  const LabelLayout labels_;
  const std::string path_;
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<parquet::WriterProperties> properties_;
  // Of a file without rows. It owns the schema that `footer_` refers to.
  std::shared_ptr<parquet::FileMetaData> empty_;
  std::unique_ptr<parquet::FileMetaDataBuilder> footer_;
  std::unique_ptr<OutputFile> file_;
};

absl::StatusOr<std::unique_ptr<FeatureWriter>> CreateWriter(const FeatureLayout& layout,
                                                            const LabelLayout& labels,
                                                            const std::string& path) {
  auto writer = std::make_unique<ParquetWriter>(layout, labels, path);
  LAYERTAP_RETURN_IF_ERROR(writer->Open());
  return writer;
}

struct UnpackedGroup {
  // Whole rows, one after another.
  std::string bytes;
  // Where each starts in those.
  std::vector<int64_t> starts;
};

template <typename Lists>
std::string_view BytesInRow(const arrow::Array& array, int64_t row, DType dtype) {
  const auto& lists = static_cast<const Lists&>(array);
  if (lists.value_length(row) == 0) return {};
  const std::string_view values(*lists.values()->data()->buffers[1]);
  return values.substr(lists.value_offset(row) * ByteSize(dtype),
                       int64_t{lists.value_length(row)} * ByteSize(dtype));
}

arrow::Status ReadRowGroup(parquet::arrow::FileReader& reader, int group,
                           const FeatureLayout& layout, UnpackedGroup& rows) {
  ARROW_ASSIGN_OR_RAISE(const auto table, reader.ReadRowGroup(group));
  ARROW_ASSIGN_OR_RAISE(const auto batch, table->CombineChunksToBatch());
  ARROW_RETURN_NOT_OK(batch->Validate());
  arrow::ArrayVector arrays;
  size_t bytes = 0;
  for (const Column& column : layout.columns) {
    const auto& array = arrays.emplace_back(batch->GetColumnByName(column.name));
    if (array == nullptr || !array->type()->Equals(ListType(column))) {
      return arrow::Status::Invalid("the column ", column.name, " has changed");
    }
    bytes += array->data()->child_data[0]->length * ByteSize(column.dtype);
  }
  rows.bytes.clear();
  rows.bytes.reserve(bytes);
  rows.starts.resize(batch->num_rows());
  for (int64_t row = 0; row < batch->num_rows(); ++row) {
    rows.starts[row] = std::ssize(rows.bytes);
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Column& column = layout.columns[i];
      rows.bytes += column.varies()
                        ? BytesInRow<arrow::LargeListArray>(*arrays[i], row, column.dtype)
                        : BytesInRow<arrow::FixedSizeListArray>(*arrays[i], row, column.dtype);
    }
  }
  return arrow::Status::OK();
}

absl::StatusOr<std::vector<int64_t>> Unpack(const FeatureLayout& layout, const std::string& path,
                                            int threads, const File& target) {
  const auto guarded = [&](const auto& step) {
    return Guarded(absl::StatusCode::kDataLoss, "read", path, step);
  };
  std::shared_ptr<arrow::io::ReadableFile> file;
  std::shared_ptr<parquet::FileMetaData> footer;
  int64_t largest = kRowGroupBytes;
  LAYERTAP_RETURN_IF_ERROR(guarded([&] {
    ARROW_ASSIGN_OR_RAISE(file, arrow::io::ReadableFile::Open(path));
    footer = parquet::ReadMetaData(file);
    for (int group = 0; group < footer->num_row_groups(); ++group)
      largest = std::max(largest, footer->RowGroup(group)->total_byte_size());
    return arrow::Status::OK();
  }));
  OrderedLoop loop = OrderedLoop::ForBlocks(threads, largest);
  // By slot.
  std::vector<std::unique_ptr<parquet::arrow::FileReader>> readers(loop.slots());
  std::vector<UnpackedGroup> rows(loop.slots());
  LAYERTAP_RETURN_IF_ERROR(guarded([&] {
    for (auto& reader : readers) {
      parquet::arrow::FileReaderBuilder builder;
      ARROW_RETURN_NOT_OK(builder.Open(file, parquet::default_reader_properties(), footer));
      ARROW_ASSIGN_OR_RAISE(reader, builder.Build());
    }
    return arrow::Status::OK();
  }));
  int64_t offset = 0;
  std::vector<int64_t> starts;
  const auto read = [&](int64_t group, int slot) {
    return guarded([&] { return ReadRowGroup(*readers[slot], group, layout, rows[slot]); });
  };
  const auto write = [&](int64_t /*group*/, int slot) {
    const UnpackedGroup& group = rows[slot];
    if (layout.varies()) {
      for (const int64_t start : group.starts) starts.push_back(offset + start);
    }
    return target.WriteAt(std::exchange(offset, offset + std::ssize(group.bytes)), group.bytes);
  };
  LAYERTAP_RETURN_IF_ERROR(loop.Run(footer->num_row_groups(), {read, write}));
  return starts;
}

}  // namespace

extern "C" const ParquetLibrary* LayertapParquetV4() {
  static constexpr ParquetLibrary kLibrary = {CreateWriter, Unpack, OpenParquetTable, SplitCsv};
  return &kLibrary;
}

}  // namespace layertap
