// Facts about values that the graph does not compute with, such as what the executor must check.
//
// A mark is an alias with a reserved name, so it goes wherever its node goes: into an extractor,
// under a scope, and into a saved file. No tap, listing or fingerprint sees one.
#ifndef LAYERTAP_GRAPH_MARKS_H_
#define LAYERTAP_GRAPH_MARKS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "layertap/graph/graph.h"

namespace layertap {

// f32 holds every whole number up to here.
inline constexpr int64_t kMaxExactInteger = 1 << 24;

enum class Mark {
  // The kinds before kLostMask are the executor's, and the rest are for taps.

  // The value stands for integers. The executor fails a batch in which f32 may have rounded one.
  kIntegers,
  // The value stands for bytes. The executor fails a batch in which one would have wrapped around.
  kBytes,
  // The value is looked up by computed indices. The executor fails a batch with one out of range.
  kIndices,
  // The value is a padding mask of the form kFlags or kBias (padding.h), and a tap takes the first
  // token for a class token. The executor fails a batch with a row that starts with padding.
  kFlagsOfClassToken,
  kBiasOfClassToken,
  // The value's second axis is padded, and an extraction has dropped the mask.
  kLostMask,
  // The value is one of several that a scope may have returned, so a tap of the scope is refused.
  kPossibleEnd,
  // A module's path has displaced a tensor's name. The first marks the value that has the name now,
  // and the second the tensor, which is called kTensorPrefix + name.
  kWonName,
  kLostName,
};

// What tells a module from a tensor of the same name in a tap.
inline constexpr std::string_view kModulePrefix = "module:";
inline constexpr std::string_view kTensorPrefix = "tensor:";

// The alias to ask for, which Canonicalize numbers if it is repeated. The last three kinds have a
// `subject`: the scope's path, or the name.
std::string MarkName(Mark mark, std::string_view subject = "");
// What an alias of this name marks, or nothing for an ordinary one.
std::optional<Mark> MarkOf(std::string_view alias);
std::string_view SubjectOf(std::string_view alias);

// Also gives displaced names back to their tensors, since a result folder is continued only under
// the fingerprint that it was begun with.
Graph WithoutMarks(Graph graph);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_MARKS_H_
