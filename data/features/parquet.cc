// liblayertap_parquet.so
#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>

#include <algorithm>
#include <cstring>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/features/parquet_library.h"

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

std::shared_ptr<arrow::DataType> ListType(const Column& column) {
  return arrow::fixed_size_list(ElementType(column.dtype), ElementCount(column.shape));
}

// Arrow reports some errors by status and others by exception.
template <typename Step>
absl::Status Guarded(absl::StatusCode code, std::string_view action, const std::string& path,
                     const Step& step) {
  std::string reason;
  try {
    const arrow::Status status = step();
    if (status.ok()) return absl::OkStatus();
    reason = status.ToString();
  } catch (const std::exception& error) {
    reason = error.what();
  }
  return absl::Status(code,
                      absl::StrCat("cannot ", action, " ", Quote(path), ": ", Printable(reason)));
}

class ParquetWriter final : public FeatureWriter {
 public:
  ParquetWriter(FeatureLayout layout, std::string path)
      : layout_(std::move(layout)), path_(std::move(path)), values_(layout_.columns.size()) {}

  absl::Status Open() {
    arrow::FieldVector fields = {arrow::field("path", arrow::utf8(), false)};
    for (const Column& column : layout_.columns) {
      fields.push_back(
          arrow::field(column.name, ListType(column), false,
                       arrow::key_value_metadata({"shape"}, {ToString(column.shape)})));
    }
    std::string vanished = "vanished";
    while (std::ranges::count(layout_.columns, vanished, &Column::name) > 0) vanished += '_';
    fields.push_back(arrow::field(vanished, arrow::boolean(), false));
    schema_ = arrow::schema(fields);
    return Write([&] {
      ARROW_ASSIGN_OR_RAISE(file_, arrow::io::FileOutputStream::Open(path_));
      // Features are dense floats, which neither dictionaries nor compression shrink.
      const auto properties =
          parquet::WriterProperties::Builder().disable_dictionary()->disable_statistics()->build();
      ARROW_ASSIGN_OR_RAISE(writer_,
                            parquet::arrow::FileWriter::Open(
                                *schema_, arrow::default_memory_pool(), file_, properties,
                                parquet::ArrowWriterProperties::Builder().store_schema()->build()));
      return arrow::Status::OK();
    });
  }

  absl::Status Append(const RowOrigin& origin, std::string_view row) override {
    buffered_ += origin.path.size() + row.size();
    for (size_t i = 0; i < values_.size(); ++i) {
      values_[i] += row.substr(0, layout_.columns[i].row_bytes());
      row.remove_prefix(layout_.columns[i].row_bytes());
    }
    return Write([&] {
      ARROW_RETURN_NOT_OK(paths_.Append(origin.path));
      ARROW_RETURN_NOT_OK(vanished_.Append(origin.vanished));
      return buffered_ < kRowGroupBytes ? arrow::Status::OK() : Flush();
    });
  }

  absl::Status Finish() override {
    LAYERTAP_RETURN_IF_ERROR(Write([&] {
      if (paths_.length() > 0) ARROW_RETURN_NOT_OK(Flush());
      ARROW_RETURN_NOT_OK(writer_->Close());
      return file_->Close();
    }));
    LAYERTAP_ASSIGN_OR_RETURN(const File file, File::Open(path_));
    return file.Sync();
  }

 private:
  template <typename Step>
  absl::Status Write(const Step& step) const {
    return Guarded(absl::StatusCode::kUnavailable, "write", path_, step);
  }

  arrow::Status Flush() {
    const int64_t rows = paths_.length();
    arrow::ArrayVector arrays(1);
    ARROW_RETURN_NOT_OK(paths_.Finish(arrays.data()));
    for (size_t i = 0; i < values_.size(); ++i) {
      const Column& column = layout_.columns[i];
      const auto elements =
          arrow::ArrayData::Make(ElementType(column.dtype), rows * ElementCount(column.shape),
                                 {nullptr, std::make_shared<arrow::Buffer>(values_[i])}, 0);
      arrays.push_back(std::make_shared<arrow::FixedSizeListArray>(ListType(column), rows,
                                                                   arrow::MakeArray(elements)));
    }
    ARROW_RETURN_NOT_OK(vanished_.Finish(&arrays.emplace_back()));
    ARROW_RETURN_NOT_OK(writer_->WriteTable(*arrow::Table::Make(schema_, arrays), rows));
    for (std::string& values : values_) values.clear();
    buffered_ = 0;
    return arrow::Status::OK();
  }

  FeatureLayout layout_;
  std::string path_;
  std::vector<std::string> values_;
  arrow::StringBuilder paths_;
  arrow::BooleanBuilder vanished_;
  int64_t buffered_ = 0;
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::io::FileOutputStream> file_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

absl::StatusOr<std::unique_ptr<FeatureWriter>> CreateWriter(const FeatureLayout& layout,
                                                            const std::string& path) {
  auto writer = std::make_unique<ParquetWriter>(layout, path);
  LAYERTAP_RETURN_IF_ERROR(writer->Open());
  return writer;
}

arrow::Status ReadRowGroup(parquet::arrow::FileReader& reader, int group,
                           const FeatureLayout& layout, std::string& rows) {
  ARROW_ASSIGN_OR_RAISE(const auto table, reader.ReadRowGroup(group));
  ARROW_ASSIGN_OR_RAISE(const auto batch, table->CombineChunksToBatch());
  ARROW_RETURN_NOT_OK(batch->Validate());
  const int64_t row_bytes = layout.row_bytes();
  rows.resize(batch->num_rows() * row_bytes);
  int64_t offset = 0;
  for (const Column& column : layout.columns) {
    const auto array = batch->GetColumnByName(column.name);
    if (array == nullptr || !array->type()->Equals(ListType(column))) {
      return arrow::Status::Invalid("the column ", column.name, " has changed");
    }
    const auto& lists = static_cast<const arrow::FixedSizeListArray&>(*array);
    const uint8_t* values = lists.values()->data()->buffers[1]->data();
    const int64_t bytes = column.row_bytes();
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      std::memcpy(&rows[row * row_bytes + offset], values + row * bytes, bytes);
    }
    offset += bytes;
  }
  return arrow::Status::OK();
}

absl::Status Unpack(const FeatureLayout& layout, const std::string& path, const File& target) {
  absl::Status written;
  LAYERTAP_RETURN_IF_ERROR(Guarded(absl::StatusCode::kDataLoss, "read", path, [&] {
    ARROW_ASSIGN_OR_RAISE(const auto file, arrow::io::ReadableFile::Open(path));
    ARROW_ASSIGN_OR_RAISE(const auto reader,
                          parquet::arrow::OpenFile(file, arrow::default_memory_pool()));
    std::string rows;
    int64_t offset = 0;
    for (int group = 0; group < reader->num_row_groups() && written.ok(); ++group) {
      ARROW_RETURN_NOT_OK(ReadRowGroup(*reader, group, layout, rows));
      written = target.WriteAt(offset, rows);
      offset += rows.size();
    }
    return arrow::Status::OK();
  }));
  return written;
}

}  // namespace

extern "C" const ParquetLibrary* LayertapParquetV2() {
  static constexpr ParquetLibrary kLibrary = {CreateWriter, Unpack};
  return &kLibrary;
}

}  // namespace layertap
