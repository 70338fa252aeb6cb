// The columns that a Parquet result has after its features.
#ifndef LAYERTAP_DATA_FEATURES_LABEL_COLUMN_H_
#define LAYERTAP_DATA_FEATURES_LABEL_COLUMN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "layertap/data/tables/cell.h"

namespace layertap {

struct LabelColumn {
  std::string name;
  // Neither kNull nor kNested. A kInteger fits 64 bits, and a kText is UTF-8.
  Cell::Kind kind = Cell::Kind::kText;
};

struct LabelLayout {
  std::vector<LabelColumn> columns;
  // What a row's labels take in memory, on average.
  int64_t row_bytes = 0;
};

// One row's value in each label column, as Cell::value, or nothing for null.
using LabelValues = std::vector<std::optional<std::string>>;

}  // namespace layertap

#endif  // LAYERTAP_DATA_FEATURES_LABEL_COLUMN_H_
