// Saving a model as one .ltap file, and loading it. docs/ltap-format.md describes the format.
#ifndef LAYERTAP_GRAPH_MODEL_FILE_H_
#define LAYERTAP_GRAPH_MODEL_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "layertap/graph/model.h"

namespace layertap {

// How every .ltap file starts.
inline constexpr std::string_view kModelFileMark = "\x89LTAP";

// Writes the graph, its constants, outputs, preprocessing and metadata. The file appears only when
// it is whole, and one model always gives the same bytes. Of existing files, it replaces only an
// .ltap file.
absl::Status SaveModel(const Model& model, const std::string& path);

// Maps the file. Its graph is checked now, and each tensor when it is first used, so that weights
// which no tap needs are never read. Each load gives new identities.
absl::StatusOr<Model> LoadModelFile(const std::string& path);

// 32 hexadecimal digits that change with anything that SaveModel would write, except for the marks
// on values, which change no result. It reads all weights.
absl::StatusOr<std::string> Fingerprint(const Model& model);

}  // namespace layertap

#endif  // LAYERTAP_GRAPH_MODEL_FILE_H_
