#include "layertap/data/tables/arrow_readers.h"

#include <arrow/array/array_base.h>
#include <arrow/csv/parser.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "layertap/core/dtype.h"
#include "layertap/core/errors.h"
#include "layertap/core/file.h"
#include "layertap/core/memory.h"
#include "layertap/core/text.h"

namespace layertap {
namespace {

// Arrow reports some errors by status and others by exception.
template <typename Step>
absl::Status Reading(const Step& step) {
  std::string reason;
  try {
    const arrow::Status status = step();
    if (status.ok()) return absl::OkStatus();
    if (status.IsOutOfMemory()) return OutOfMemory();
    reason = status.message();
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  } catch (const std::exception& error) {
    reason = error.what();
  }
  return DataLoss("it cannot be read as Parquet: ", Printable(reason));
}

Cell RealCell(double value) {
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return {.kind = Cell::Kind::kReal, .value = std::isnan(value) ? "nan" : text};
}

arrow::Result<Cell> CellOf(const arrow::Scalar& scalar);

arrow::Result<Cell> ListCell(const arrow::Array& elements) {
  Cell cell = {.kind = Cell::Kind::kNested, .value = "["};
  for (int64_t i = 0; i < elements.length(); ++i) {
    ARROW_ASSIGN_OR_RAISE(const auto scalar, elements.GetScalar(i));
    ARROW_ASSIGN_OR_RAISE(const Cell element, CellOf(*scalar));
    absl::StrAppend(&cell.value, i > 0 ? ", " : "", ToJson(element));
  }
  cell.value += ']';
  return cell;
}

arrow::Result<TableRow> MembersOf(const arrow::StructScalar& scalar) {
  TableRow members;
  for (int i = 0; i < scalar.type->num_fields(); ++i) {
    ARROW_ASSIGN_OR_RAISE(members.emplace_back(), CellOf(*scalar.value[i]));
    members.back().column = scalar.type->field(i)->name();
  }
  return members;
}

arrow::Result<Cell> CellOf(const arrow::Scalar& scalar) {
  if (!scalar.is_valid) return Cell();
  const arrow::Type::type type = scalar.type->id();
  if (const auto* bytes = dynamic_cast<const arrow::BaseBinaryScalar*>(&scalar)) {
    const bool text = arrow::is_string(type) || type == arrow::Type::STRING_VIEW;
    return Cell{.kind = text ? Cell::Kind::kText : Cell::Kind::kBytes,
                .value = std::string(bytes->view())};
  }
  if (const auto* list = dynamic_cast<const arrow::BaseListScalar*>(&scalar))
    return ListCell(*list->value);
  switch (type) {
    case arrow::Type::BOOL:
      return Cell{.kind = Cell::Kind::kBoolean, .value = scalar.ToString()};
    case arrow::Type::HALF_FLOAT:
      return RealCell(F16ToFloat(static_cast<const arrow::HalfFloatScalar&>(scalar).value));
    case arrow::Type::FLOAT:
      return RealCell(static_cast<const arrow::FloatScalar&>(scalar).value);
    case arrow::Type::DOUBLE:
      return RealCell(static_cast<const arrow::DoubleScalar&>(scalar).value);
    case arrow::Type::EXTENSION:
      return CellOf(*static_cast<const arrow::ExtensionScalar&>(scalar).value);
    case arrow::Type::DICTIONARY: {
      ARROW_ASSIGN_OR_RAISE(const auto value,
                            static_cast<const arrow::DictionaryScalar&>(scalar).GetEncodedValue());
      return CellOf(*value);
    }
    case arrow::Type::STRUCT: {
      ARROW_ASSIGN_OR_RAISE(const TableRow members,
                            MembersOf(static_cast<const arrow::StructScalar&>(scalar)));
      return Cell{.kind = Cell::Kind::kNested, .value = ToJson(members)};
    }
    default:
      return Cell{.kind = arrow::is_integer(type) ? Cell::Kind::kInteger : Cell::Kind::kText,
                  .value = scalar.ToString()};
  }
}

// How Hugging Face's data sets hold a file: its bytes and its name, or only its path.
bool IsFileStruct(const arrow::DataType& type) {
  return type.id() == arrow::Type::STRUCT && type.num_fields() == 2 &&
         static_cast<const arrow::StructType&>(type).GetFieldIndex("bytes") >= 0 &&
         static_cast<const arrow::StructType&>(type).GetFieldIndex("path") >= 0;
}

class ParquetTable final : public TableReader {
 public:
  absl::Status Open(const std::string& path, const TableUse& use) {
    // Arrow would wait for ever on a pipe.
    LAYERTAP_RETURN_IF_ERROR(OpenRegularFile(path).status());
    std::shared_ptr<arrow::Schema> schema;
    LAYERTAP_RETURN_IF_ERROR(Reading([&] {
      // By default, whole row groups are read at once, and freed memory is kept.
      parquet::ReaderProperties file_properties(arrow::system_memory_pool());
      file_properties.enable_buffered_stream();
      file_properties.set_page_checksum_verification(true);
      parquet::ArrowReaderProperties properties;
      properties.set_pre_buffer(false);
      parquet::arrow::FileReaderBuilder builder;
      ARROW_RETURN_NOT_OK(builder.OpenFile(path, /*memory_map=*/false, file_properties));
      ARROW_ASSIGN_OR_RAISE(
          file_, builder.memory_pool(arrow::system_memory_pool())->properties(properties)->Build());
      return file_->GetSchema(&schema);
    }));
    columns_ = schema->field_names();
    LAYERTAP_RETURN_IF_ERROR(CheckColumnCount(columns_.size()));
    LAYERTAP_ASSIGN_OR_RETURN(column_, FindColumn(columns_, use.column));
    metadata_ = file_->parquet_reader()->metadata();
    for (int leaf = 0; leaf < metadata_->num_columns(); ++leaf) {
      const std::vector<std::string> route =
          metadata_->schema()->Column(leaf)->path()->ToDotVector();
      const auto field = schema->GetFieldByName(route.front());
      const bool is_file = field != nullptr && IsFileStruct(*field->type()) && route[1] == "bytes";
      if (route.front() == column_ || !(use.only_column || is_file)) leaves_.push_back(leaf);
    }
    return absl::OkStatus();
  }

  const std::vector<std::string>& columns() const override { return columns_; }

  absl::StatusOr<bool> Next(TableRow& row) override {
    row.clear();
    LAYERTAP_RETURN_IF_ERROR(Reading([&] {
      ARROW_RETURN_NOT_OK(Reach());
      for (size_t i = 0; batch_ != nullptr && i < names_.size(); ++i)
        ARROW_RETURN_NOT_OK(AddCell(i, row));
      return arrow::Status::OK();
    }));
    ++next_;
    return batch_ != nullptr;
  }

  absl::Status Skip(int64_t rows) override {
    next_ += rows;
    return absl::OkStatus();
  }

 private:
  // Makes `batch_` hold the next row, or null at the end. Row groups before it are not read.
  arrow::Status Reach() {
    while (next_ >= group_end_) {
      batch_ = nullptr;
      batches_ = nullptr;
      if (group_ + 1 == metadata_->num_row_groups()) return arrow::Status::OK();
      batch_end_ = group_end_;
      group_end_ += metadata_->RowGroup(++group_)->num_rows();
    }
    if (batches_ == nullptr) {
      constexpr int64_t kBatchBytes = 4 << 20;
      const auto group = metadata_->RowGroup(group_);
      const int64_t row_bytes = group->total_byte_size() / std::max<int64_t>(group->num_rows(), 1);
      file_->set_batch_size(
          std::clamp<int64_t>(kBatchBytes / std::max<int64_t>(row_bytes, 1), 1, 256));
      ARROW_ASSIGN_OR_RAISE(batches_, file_->GetRecordBatchReader({group_}, leaves_));
      names_ = UniqueNames(batches_->schema()->field_names());
    }
    while (next_ >= batch_end_) {
      ARROW_ASSIGN_OR_RAISE(batch_, batches_->Next());
      if (batch_ == nullptr) return arrow::Status::Invalid("a row group ends early");
      ARROW_RETURN_NOT_OK(batch_->Validate());
      batch_end_ += batch_->num_rows();
    }
    return arrow::Status::OK();
  }

  arrow::Status AddCell(int index, TableRow& row) const {
    ARROW_ASSIGN_OR_RAISE(const auto scalar, batch_->column(index)->GetScalar(next_ - batch_end_ +
                                                                              batch_->num_rows()));
    if (names_[index] != column_ || !scalar->is_valid || !IsFileStruct(*scalar->type)) {
      ARROW_ASSIGN_OR_RAISE(row.emplace_back(), CellOf(*scalar));
      row.back().column = names_[index];
      return arrow::Status::OK();
    }
    ARROW_ASSIGN_OR_RAISE(TableRow members,
                          MembersOf(static_cast<const arrow::StructScalar&>(*scalar)));
    Cell& bytes = members[members[0].column == "bytes" ? 0 : 1];
    Cell& path = members[members[0].column == "bytes" ? 1 : 0];
    const bool has_bytes = bytes.kind != Cell::Kind::kNull;
    row.push_back(std::move(has_bytes ? bytes : path));
    row.back().column = column_;
    if (!has_bytes || path.kind == Cell::Kind::kNull) return arrow::Status::OK();
    path.column = column_ + ".path";
    while (std::ranges::count(names_, path.column) > 0) path.column += '_';
    row.push_back(std::move(path));
    return arrow::Status::OK();
  }

  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::vector<std::string> columns_;
  std::string column_;
  // Of the file's flat columns, those that are read.
  std::vector<int> leaves_;
  // Of the batches' columns.
  std::vector<std::string> names_;

  int group_ = -1;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  // Row numbers in the file.
  int64_t next_ = 0;
  int64_t batch_end_ = 0;
  int64_t group_end_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableReader>> OpenParquetTable(const std::string& path,
                                                              const TableUse& use) {
  auto table = std::make_unique<ParquetTable>();
  LAYERTAP_RETURN_IF_ERROR(table->Open(path, use));
  return table;
}

absl::StatusOr<size_t> SplitCsv(std::string_view text, char separator, bool quoting,
                                std::vector<CsvValue>& values) {
  arrow::csv::ParseOptions options;
  options.delimiter = separator;
  options.quoting = quoting;
  options.newlines_in_values = true;
  // One record at a time, since a title has fewer values than the rows below it.
  arrow::csv::BlockParser parser(arrow::system_memory_pool(), options, /*num_cols=*/-1,
                                 /*first_row=*/-1, /*max_num_rows=*/1);
  uint32_t used = 0;
  const arrow::Status parsed = parser.Parse(text, &used);
  if (parsed.IsOutOfMemory()) return OutOfMemory();
  if (!parsed.ok() || parser.num_rows() == 0) return 0;
  LAYERTAP_RETURN_IF_ERROR(CheckColumnCount(parser.num_cols()));
  values.clear();
  const arrow::Status visited =
      parser.VisitLastRow([&](const uint8_t* data, uint32_t size, bool quoted) {
        values.push_back({std::string(reinterpret_cast<const char*>(data), size), quoted});
        return arrow::Status::OK();
      });
  if (!visited.ok()) return Internal(visited.message());
  return used;
}

}  // namespace layertap
