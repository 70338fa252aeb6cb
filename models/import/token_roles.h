// Finds the tokens of a vision transformer, so that pools need not be told about them.
#ifndef LAYERTAP_MODELS_IMPORT_TOKEN_ROLES_H_
#define LAYERTAP_MODELS_IMPORT_TOKEN_ROLES_H_

#include "layertap/models/import/stage.h"

namespace layertap::importer {

// After AddBatch. A map whose positions are put in a row gives patch tokens, and constants that are
// joined in front of those are prefix tokens. The first is a class token if its constant is named
// so. Patch tokens that are laid out on their grid again give a map. The ops pass these roles on.
void InferTokenRoles(Stage& stage);

}  // namespace layertap::importer

#endif  // LAYERTAP_MODELS_IMPORT_TOKEN_ROLES_H_
