// Computes small constants during an import. Doubles hold sizes and indices exactly, unlike f32.
#ifndef LAYERTAP_MODELS_IMPORT_FOLD_H_
#define LAYERTAP_MODELS_IMPORT_FOLD_H_

#include <optional>
#include <vector>

#include "layertap/graph/graph.h"

namespace layertap::importer {

// The largest constant that is computed during an import.
inline constexpr int64_t kMaxFolded = 1 << 22;

using Numbers = std::vector<double>;

struct FoldOperand {
  const Shape& shape;
  const Numbers& numbers;
};

bool CanFold(const Op& op);
// The shapes must obey the op's rule, and may be empty. An index out of range gives NaN.
Numbers Fold(const Op& op, const std::vector<FoldOperand>& in, const Shape& shape);
Numbers ToNumbers(const Tensor& tensor);

// Gives the numbers of a graph's constants, and of a few cheap ops on them, within one budget.
class ConstantReader {
 public:
  explicit ConstantReader(const Graph& graph) : graph_(graph) {}

  // Nothing for any other node.
  std::optional<Numbers> Read(NodeId id);

 private:
  std::optional<Numbers> Evaluate(NodeId id, int& ops_left);

  const Graph& graph_;
  // The elements that may still be computed.
  int64_t budget_ = 1 << 28;
};

}  // namespace layertap::importer

#endif  // LAYERTAP_MODELS_IMPORT_FOLD_H_
