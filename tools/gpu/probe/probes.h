// The measurements of the hardware check that need the inside of Layertap. Each runs as a process
// of its own, on the first GPU, and prints records. An error means that the step has failed.
#ifndef LAYERTAP_TOOLS_GPU_PROBE_PROBES_H_
#define LAYERTAP_TOOLS_GPU_PROBE_PROBES_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "layertap/core/precision.h"

namespace layertap::probe {

// The command line's NAME=VALUE words. Each probe reads the ones that it needs.
struct Arguments {
  // As for LoadModel.
  std::string model;
  // A file of whole pictures of the model's size, as uint8 [pictures, height, width, 3].
  std::string pixels;
  std::string devices = "cuda:0";
  Precision precision = Precision::kF32;
  int64_t batch = 1;
  // How long each rate is measured for.
  double seconds = 1;
  int64_t bytes = 0;
  // The paths to read and to write.
  std::string inputs;
  std::string to;
};

// The error of every row of an executor, at each batch size (rows.cc).
absl::Status Rows(const Arguments& arguments);
// The error and the largest value of each layer, at each batch size (layers.cc).
absl::Status Layers(const Arguments& arguments);
// Whether a NaN or an infinity comes out of each product that it goes into (non_finite.cc).
absl::Status NonFinite(const Arguments& arguments);
// A broadcast by NCCL with one rank, and with all GPUs (clique.cc).
absl::Status Clique(const Arguments& arguments);
// Takes all but `bytes` of the card's memory, until the standard input ends (fill.cc).
absl::Status Fill(const Arguments& arguments);

// An executor's start by phase, and its images per second (speed.cc).
absl::Status Speed(const Arguments& arguments);
// The time of each kernel on the card, and the host's time to queue it (kernels.cc).
absl::Status Kernels(const Arguments& arguments);
// Every engine and algorithm for each product, with its time and error (trials.cc).
absl::Status Candidates(const Arguments& arguments);
// The rates of copies (ceilings.cc).
absl::Status Ceilings(const Arguments& arguments);
// What a job waits for, and the time of each of its phases (job.cc).
absl::Status Job(const Arguments& arguments);

// The simulation lacks what these call.

// Writes cuDNN's description of the card, in the form that deviceless_test takes (description.cc).
absl::Status Description(const Arguments& arguments);
// A model's kernels as one CUDA graph, beside the same kernels one by one (replay.cc).
absl::Status Replay(const Arguments& arguments);

}  // namespace layertap::probe

#endif  // LAYERTAP_TOOLS_GPU_PROBE_PROBES_H_
