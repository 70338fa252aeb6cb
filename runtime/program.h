#ifndef LAYERTAP_RUNTIME_PROGRAM_H_
#define LAYERTAP_RUNTIME_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "layertap/graph/graph.h"
#include "layertap/kernels/backend.h"
#include "layertap/runtime/constants.h"

namespace layertap {

// A lowered graph for one device and one number of rows: kernels, and a fixed place for every
// value. It owns no memory and knows no constant's value. It belongs to its device's thread.
class Program {
 public:
  // The device memory of one launch.
  struct Memory {
    // Intermediate values and scratch. Launches on one stream can share it.
    std::byte* arena;
    // Inputs and outputs. They are apart from the arena, so that copies can overlap other launches.
    std::byte* ports;
    // One for each entry of the ConstantTable.
    std::span<const std::byte* const> constants;
  };

  struct Location {
    // What a link of a chain passes on is nowhere.
    enum class Area { kArena, kPorts, kConstants, kNowhere };

    std::byte* In(const Memory& memory) const;

    Area area = Area::kArena;
    // In bytes, or for a constant its index.
    int64_t offset = 0;
  };

  // An input or an output.
  struct Transfer {
    Location location;
    int64_t bytes;
    // Its place in a staging buffer.
    int64_t staging_offset;
    // 0 if it has no batch axis.
    int64_t row_bytes;
  };

  // Adds the constants that it reads to `constants`.
  static absl::StatusOr<Program> Compile(const Graph& graph, int64_t rows, Device& device,
                                         ConstantTable& constants);

  // Of the largest value that the device would store for one row.
  static int64_t RowBytes(const Graph& graph, const Device& device);

  int64_t rows() const { return rows_; }
  int64_t arena_bytes() const { return arena_bytes_; }
  // For the ports, and for a staging buffer.
  int64_t port_bytes() const { return port_bytes_; }
  const std::vector<Transfer>& inputs() const { return inputs_; }
  const std::vector<Transfer>& outputs() const { return outputs_; }

  // Queues every kernel. All values and scratch lie in `memory`. A kernel may still allocate on the
  // host.
  absl::Status Launch(Stream& stream, const Memory& memory);

 private:
  class Compiler;

  struct Step {
    std::string name;
    std::unique_ptr<Kernel> kernel;
    std::vector<Location> operands;
    Location result;
    std::optional<Location> sum;
    std::optional<Location> kept;
  };

  int64_t rows_ = 0;
  // The arena has the values first, and then one scratch area for all kernels, and last any alarms.
  int64_t scratch_offset_ = 0;
  std::optional<int64_t> alarms_offset_;
  int64_t arena_bytes_ = 0;
  int64_t port_bytes_ = 0;
  std::vector<Transfer> inputs_;
  std::vector<Transfer> outputs_;
  std::vector<Step> steps_;
  std::vector<const std::byte*> addresses_;
};

}  // namespace layertap

#endif  // LAYERTAP_RUNTIME_PROGRAM_H_
