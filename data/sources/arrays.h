// .npy files as a job's input: ready tensors, one row of which is one item.
#ifndef LAYERTAP_DATA_SOURCES_ARRAYS_H_
#define LAYERTAP_DATA_SOURCES_ARRAYS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "layertap/data/npy.h"
#include "layertap/data/sources/listing.h"
#include "layertap/graph/model.h"

namespace layertap {

// Whether `input` is FILE.npy or NAME=FILE.npy.
bool IsArrayInput(const std::string& input);

// The shapes of the arrays among `inputs`, under NAME or else "". A file that cannot be read is
// left for ListArrays to report.
std::map<std::string, Shape> ArrayShapes(const std::vector<std::string>& inputs);

// Drops NAME=FILE.npy where NAME is an input of the whole model that the taps do not need.
void DropUnneededArrays(const std::vector<Port>& whole, const std::vector<Port>& needed,
                        std::vector<std::string>& inputs);

// A model with one input takes any number of files, one after another, each once. A model with
// several takes NAME=FILE.npy once for each, all with the same number of rows.
absl::StatusOr<Listing> ListArrays(const std::vector<std::string>& inputs,
                                   const std::vector<Port>& ports);

// Whether rows of this shape suit the port. An axis of -1 takes any length.
bool FitsPort(const Shape& shape, const Port& port);

// Fails unless each file suits its port in shape and type.
absl::StatusOr<std::vector<NpyArray>> OpenArrays(const std::vector<std::string>& paths,
                                                 const std::vector<Port>& ports);

}  // namespace layertap

#endif  // LAYERTAP_DATA_SOURCES_ARRAYS_H_
