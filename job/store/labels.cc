#include "layertap/job/store/labels.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "layertap/core/errors.h"
#include "layertap/data/json.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

using Kind = Cell::Kind;

// Finds the kind that holds all of a column's values as they are.
class KindFinder {
 public:
  void Add(const Cell& cell) {
    constexpr int64_t kExactInDouble = int64_t{1} << 53;
    int64_t number = 0;
    const bool too_long = cell.kind == Kind::kInteger && !absl::SimpleAtoi(cell.value, &number);
    has_long_integer_ |= number > kExactInDouble || number < -kExactInDouble;
    if (cell.kind != Kind::kNull) kinds_.insert(too_long ? Kind::kText : cell.kind);
  }

  Kind kind() const {
    if (kinds_ == std::set{Kind::kInteger, Kind::kReal} && !has_long_integer_) return Kind::kReal;
    return kinds_.size() == 1 && !kinds_.contains(Kind::kNested) ? *kinds_.begin() : Kind::kText;
  }

 private:
  std::set<Kind> kinds_;
  bool has_long_integer_ = false;
};

// The columns that some rows have, in the order in which they first occur.
struct Survey {
  void Add(const TableRow& row) {
    for (const Cell& cell : row) {
      const auto [finder, is_new] = finders.try_emplace(cell.column);
      if (is_new) names.push_back(cell.column);
      finder->second.Add(cell);
      bytes += std::ssize(cell.value);
    }
  }

  std::vector<std::string> names;
  std::map<std::string, KindFinder> finders;
  int64_t bytes = 0;
};

// Some readers of Parquet do not tell letter cases apart.
class NameGiver {
 public:
  explicit NameGiver(const FeatureLayout& layout) {
    for (const Column& column : layout.columns) {
      Take(column.name);
      if (column.varies()) Take(absl::StrCat(column.name, kParquetShapeEnding));
    }
    Give("path");
    Give("vanished");
  }

  bool Take(const std::string& name) { return taken_.insert(absl::AsciiStrToLower(name)).second; }
  std::string Give(std::string name) {
    while (!Take(name)) name += '_';
    return name;
  }

 private:
  std::set<std::string> taken_;
};

}  // namespace

TableRow OwnLabels(const Plan& plan, int64_t index) {
  const Item item = plan.items[index];
  const Source& source = plan.items.sources()[item.source];
  if (source.table) {
    const bool lines = source.table->column.empty();
    TableRow labels;
    if (!lines) labels.push_back({"table", Kind::kText, AsUtf8(source.table->shown_path)});
    // The number that a vanished row had is now another's.
    if (!plan.outcomes[index].vanished)
      labels.push_back({lines ? "line" : "table_row", Kind::kInteger, absl::StrCat(item.position)});
    return labels;
  }
  const std::string_view folder = FolderOf(item.key);
  if (source.kind != Source::Kind::kFiles || folder.empty()) return {};
  return {{"label", Kind::kText, AsUtf8(folder.substr(0, folder.size() - 1))}};
}

absl::StatusOr<LabelColumns> LabelColumns::Of(const Plan& plan) {
  LabelColumns labels(plan);
  if (plan.spec.layout.format != FeatureFormat::kParquet) return labels;
  Survey own;
  Survey fields;
  for (int64_t i = 0; i < plan.items.size(); ++i) {
    if (!plan.outcomes[i].done()) continue;
    own.Add(OwnLabels(plan, i));
    LAYERTAP_ASSIGN_OR_RETURN(const TableRow row, plan.items.FieldsOf(plan.items[i]));
    fields.Add(row);
  }
  labels.layout_.row_bytes =
      (own.bytes + fields.bytes) / std::max<int64_t>(Count(plan).rows, 1) +
      (own.names.size() + fields.names.size()) * sizeof(LabelValues::value_type);
  NameGiver giver(plan.spec.layout);
  for (const std::string& name : own.names) {
    labels.own_[name] = labels.layout_.columns.size();
    labels.layout_.columns.push_back({giver.Give(name), own.finders[name].kind()});
  }
  // A column whose name is free keeps it, even if an earlier one would be renamed to that.
  std::set<std::string> free;
  for (const std::string& name : fields.names) {
    if (giver.Take(AsUtf8(name))) free.insert(name);
  }
  for (const std::string& name : fields.names) {
    labels.fields_[name] = labels.layout_.columns.size();
    labels.layout_.columns.push_back({free.contains(name) ? AsUtf8(name) : giver.Give(AsUtf8(name)),
                                      fields.finders[name].kind()});
  }
  return labels;
}

absl::StatusOr<LabelValues> LabelColumns::ValuesOf(int64_t index) const {
  LabelValues values(layout_.columns.size());
  if (values.empty()) return values;
  const auto set = [&](size_t column, Cell& cell) {
    if (cell.kind == Kind::kNull) return;
    if (layout_.columns[column].kind != Kind::kText) {
      values[column] = std::move(cell.value);
    } else {
      values[column] =
          cell.kind == Kind::kBytes ? absl::Base64Escape(cell.value) : AsUtf8(cell.value);
    }
  };
  for (Cell& cell : OwnLabels(*plan_, index)) set(own_.at(cell.column), cell);
  LAYERTAP_ASSIGN_OR_RETURN(TableRow fields, plan_->items.FieldsOf(plan_->items[index]));
  for (Cell& cell : fields) set(fields_.at(cell.column), cell);
  return values;
}

}  // namespace layertap
