// The command line, split into plain structs. A flag that was not given is empty or 0.
#ifndef LAYERTAP_CLI_ARGUMENTS_H_
#define LAYERTAP_CLI_ARGUMENTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace layertap::cli {

enum class Exit { kDone = 0, kFailed = 1, kBadUsage = 2 };

struct ModelArguments {
  std::string model;
  std::string weights;
  std::string image_size;
  std::string preprocess_like;
  std::vector<std::string> input_shapes;
  std::string weights_key;
  std::vector<std::string> model_args;
  std::string tower;
  int max_tokens = 0;
  std::optional<std::string> prompt;
};

struct ExtractorArguments : ModelArguments {
  std::vector<std::string> taps;
  std::vector<std::string> roles;
  std::string fit;
  int resize = 0;
  std::string interpolation;
  std::string mean;
  std::string std;
  std::string channels;
  std::string pixel_range;
  std::string background;
  int max_side = 0;
  bool jpeg_draft = false;
};

struct DeviceArguments {
  std::string devices = "auto";
  int threads = 0;
  int64_t batch_size = 0;
  std::string precision = "f32";
};

struct TableArguments {
  std::string column;
  std::string box;
};

struct ExtractArguments {
  ExtractorArguments extractor;
  DeviceArguments device;
  std::vector<std::string> inputs;
  std::string output;
  std::string format = "npy";
  std::string output_dtype = "f32";
  std::string exif = "apply";
  std::string member;
  TableArguments table;
  int64_t max_pixels = 0;
  std::string on_error = "skip";
  std::optional<double> min_cosine;
  std::string shard = "0/1";
  bool dry_run = false;
  bool overwrite = false;
  bool prune = false;
  bool quiet = false;
};

struct NodesArguments {
  ModelArguments model;
  std::string pattern;
  bool json = false;
};

struct ExportArguments {
  ExtractorArguments extractor;
  std::string output;
  bool quiet = false;
};

struct BenchArguments {
  ExtractorArguments extractor;
  DeviceArguments device;
  double seconds = 3;
  bool json = false;
  bool profile = false;
};

struct DrawArguments {
  ModelArguments model;
  std::vector<std::string> taps;
  std::vector<std::string> roles;
  std::string output;
  int depth = 0;
  std::vector<std::string> expand;
  bool quiet = false;
};

struct ViewArguments {
  ExtractorArguments extractor;
  DeviceArguments device;
  std::vector<std::string> inputs;
  std::string output;
  std::string exif = "apply";
  std::string member;
  TableArguments table;
  bool quiet = false;
};

struct DoctorArguments {};

// Exit means that there is nothing left to do: help, the version or a usage error was printed.
using Arguments = std::variant<Exit, ExtractArguments, NodesArguments, ExportArguments,
                               BenchArguments, DrawArguments, ViewArguments, DoctorArguments>;

Arguments ParseArguments(int argc, const char* const* argv);

}  // namespace layertap::cli

#endif  // LAYERTAP_CLI_ARGUMENTS_H_
