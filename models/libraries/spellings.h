// The names that other programs give to an architecture's weights.
#ifndef LAYERTAP_MODELS_LIBRARIES_SPELLINGS_H_
#define LAYERTAP_MODELS_LIBRARIES_SPELLINGS_H_

#include <string>
#include <string_view>
#include <vector>

#include "layertap/models/libraries/architecture.h"

namespace layertap::models {

// `name` itself, and then what else a checkpoint may call that weight.
std::vector<std::string> SpellingsOf(const Architecture& architecture, std::string_view name);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_LIBRARIES_SPELLINGS_H_
