// Reading the files of a model in the hub's layout, from a folder or from the hub.
#ifndef LAYERTAP_MODELS_FILES_H_
#define LAYERTAP_MODELS_FILES_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/models/architecture/architecture.h"
#include "layertap/models/checkpoint/contents.h"

namespace layertap::models {

// Gives the local path of the first of these files that a model has, or the code kNotFound. The
// hub gives a cached one without asking for those before it.
using FindFile = std::function<absl::StatusOr<std::string>(const std::vector<std::string>&)>;

enum class PathKind { kAbsent, kFolder, kFile };
PathKind KindOf(const std::string& path);

FindFile FilesIn(const std::string& folder);

// What the weights are called unless the config says otherwise, in order of preference.
std::vector<std::string> WeightNames();

// The files that few models have and that change them, which a program that filled the hub's cache
// may not have asked for.
std::vector<std::string> SideFilesOf(const FindFile& find);

// Each function tells `on_file`, which may be empty, of every file that it reads.
using OnFile = std::function<void(const std::string&)>;

// From config.json and the processor's files. `arguments` and `tower` are the user's options. For
// texts, ReadTextsOf (texts.h) must follow.
absl::StatusOr<Architecture> ReadArchitectureOf(const FindFile& find, const Arguments& arguments,
                                                const OnFile& on_file, std::string_view tower = {});

// Only the preprocessing is set, so the architecture need not be built in.
absl::StatusOr<Architecture> ReadPreprocessingOf(const FindFile& find, const OnFile& on_file);

// The file that the library would take. Fails if an adapter lies beside it.
absl::StatusOr<std::string> FindWeightsOf(const FindFile& find, const OnFile& on_file);

// A checkpoint, or an index with its shards. If `find` is not empty, it fetches the shards.
absl::StatusOr<Contents> ReadWeights(const std::string& path, const FindFile& find,
                                     const OnFile& on_file);

}  // namespace layertap::models

#endif  // LAYERTAP_MODELS_FILES_H_
