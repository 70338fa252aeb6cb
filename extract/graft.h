// Moving a part of one model onto another.
#ifndef LAYERTAP_EXTRACT_GRAFT_H_
#define LAYERTAP_EXTRACT_GRAFT_H_

#include <string>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"

namespace layertap {

// One scope as a model of its own, from the one value that it reads, named "input", to what it
// returns. Fails if the scope reads several values from outside. "@block.N", "@stage.N" and
// "@logits" stand for the scope that leads to them from the block, stage or embedding before.
absl::StatusOr<Model> ExtractScope(const Model& model, const std::string& scope);

struct GraftOptions {
  // The donor's scope, such as "fc". If it is empty, the whole donor is taken, which must have one
  // input, and `under` is needed.
  std::string scope;
  // The tap of the base that feeds it.
  std::string onto = "@embedding";
  // A scope to put the donor's nodes under. It is needed only where their names are already taken.
  std::string under;
};

// `base` up to `onto`, followed by the donor's scope. Its one output is named after the scope. The
// one output of a whole donor is named `under`, and several are named UNDER.OUTPUT. The shapes at
// the joint must be equal, and constants keep their identities.
absl::StatusOr<Model> Graft(const Model& base, const Model& donor, const GraftOptions& options);

}  // namespace layertap

#endif  // LAYERTAP_EXTRACT_GRAFT_H_
