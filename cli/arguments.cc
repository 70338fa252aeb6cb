// The only file that includes CLI11, which is slow to compile.
#include "layertap/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <iostream>

#include "absl/strings/str_join.h"
#include "layertap/core/precision.h"
#include "layertap/core/text.h"
#include "layertap/core/version.h"

namespace layertap::cli {
namespace {

constexpr const char* kModelHelp =
    "A hub id (timm/resnet50.a1_in1k), a model's folder, an .ltap or .onnx file, or an "
    "architecture "
    "(timm:resnet50) with --weights";

constexpr const char* kTapHelp =
    "What to extract; may be repeated. Default: @embedding, or the taps saved in an .ltap";

constexpr const char* kExifHelp = "Whether to turn photos upright. Default: apply";

constexpr const char* kMemberHelp =
    "Which member of each sample in a .tar, such as jpg or depth.png. Default: all pictures, or "
    "txt for a model of texts";

constexpr const char* kTapFooter = R"(A TAP is [NAME=]NODE[:POOL]...
  NODE  layer3, blocks.5.mlp, blocks.*, @embedding, @logits, @stage.3, @block.-1
  POOL  mean, max, gem, cls, last, norm, map, gridN, flat, l2
`layertap nodes MODEL` lists the nodes.
)";

constexpr const char* kExtractFooter = R"(
The same command again resumes an interrupted job, or adds new and changed files.

Examples:
  layertap extract timm/resnet50.a1_in1k photos -t layer3:mean -t layer4:mean -o features
  layertap extract facebook/dinov2-small shards/*.tar --format parquet -o features
  layertap extract facebook/dinov2-small labels.csv --column path -o features
  layertap extract facebook/dinov2-small photos --fit native -t @block.-1:map -o maps
  layertap extract sentence-transformers/all-MiniLM-L6-v2 texts.jsonl --column text -o features
  mpirun -n 4 layertap extract extractor.ltap paths.txt --shard auto -o features)";

// Declares the flags of one heading in a command's help.
class Flags {
 public:
  Flags(CLI::App& command, const char* heading) : command_(command), heading_(heading) {}

  template <typename T>
  CLI::Option* Add(const char* name, const char* value, T& target, const char* help) const {
    return command_.add_option(name, target, help)->option_text(value)->group(heading_);
  }
  template <typename T>
  void Count(const char* name, T& target, T most, const char* help) const {
    Add(name, "N", target, help)->check(CLI::Range(T{1}, most));
  }
  // An empty value differs from none.
  void Text(const char* name, const char* value, std::optional<std::string>& target,
            const char* help) const {
    command_
        .add_option_function<std::string>(
            name, [&target](const std::string& text) { target = text; }, help)
        ->option_text(value)
        ->group(heading_);
  }
  void Switch(const char* name, bool& target, const char* help) const {
    command_.add_flag(name, target, help)->group(heading_);
  }

 private:
  CLI::App& command_;
  const char* heading_;
};

void AddModel(CLI::App& command, ModelArguments& model) {
  command.add_option("MODEL", model.model, kModelHelp)->required()->option_text(" ");
  const Flags flags(command, "Model");
  flags.Add("--weights", "FILE", model.weights, "A checkpoint, in place of the model's own");
  flags.Add("--weights-key", "KEY", model.weights_key,
            "Which network of a checkpoint that holds several");
  flags
      .Add("--model-arg", "NAME=VALUE", model.model_args,
           "An option that the weights cannot show, such as global_pool=max; may be repeated")
      ->allow_extra_args(false);
  flags.Add("--image-size", "N|HxW", model.image_size, "The size of the model's input");
  flags
      .Add("--input-shape", "[NAME=]N,N...", model.input_shapes,
           "Fixes the sizes that an ONNX input leaves open; may be repeated")
      ->allow_extra_args(false);
  flags.Add("--tower", "image|text", model.tower, "Of CLIP and SigLIP. Default: image");
  const Flags texts(command, "Texts");
  texts.Count("--max-tokens", model.max_tokens, 1 << 17,
              "Longer texts are cut. Default: the model's own limit");
  texts.Text("--prompt", "NAME", model.prompt,
             "One of the model's prompts, such as query. Default: the model's own choice");
}

void AddTaps(CLI::App& command, std::vector<std::string>& taps, std::vector<std::string>& roles,
             const char* help) {
  const Flags flags(command, "Model");
  flags.Add("-t,--tap", "TAP", taps, help)->allow_extra_args(false);
  flags
      .Add("--roles", "[NODE:]ROLES", roles,
           "What the axes mean, where the model does not say: nchw, nhwc or "
           "tokens[,cls][,prefix=N][,grid=HxW]; may be repeated")
      ->allow_extra_args(false);
}

void AddExtractor(CLI::App& command, ExtractorArguments& extractor,
                  const char* tap_help = kTapHelp) {
  AddModel(command, extractor);
  AddTaps(command, extractor.taps, extractor.roles, tap_help);
  const Flags flags(command, "Preprocessing (the model's own by default)");
  flags.Add("--preprocess-like", "MODEL", extractor.preprocess_like,
            "For ONNX, which has none: that of another model");
  flags.Add("--fit", "crop|stretch|pad|native", extractor.fit,
            "All but crop keep the whole picture, and native keeps its size too");
  flags.Count("--max-side", extractor.max_side, 16384,
              "With --fit native, larger pictures are scaled down to it. Default: 1024");
  flags.Count("--resize", extractor.resize, 16384, "The short side before the crop");
  flags.Add("--interpolation", "NAME", extractor.interpolation,
            "bilinear, bicubic, nearest, lanczos, box or hamming");
  flags.Add("--mean", "R,G,B", extractor.mean, "Subtracted from pixels that run from 0 to 1");
  flags.Add("--std", "R,G,B", extractor.std, "What they are then divided by");
  flags.Add("--channels", "rgb|bgr", extractor.channels, "The order that the model takes");
  flags.Add("--pixel-range", "LOW,HIGH|image", extractor.pixel_range,
            "The stored values that mean black and white");
  flags.Add("--background", "COLOUR", extractor.background,
            "What transparent pictures are laid on: white, black, R,G,B or #RRGGBB");
  flags.Switch("--jpeg-draft", extractor.jpeg_draft,
               "Decode large JPEGs at a reduced size: faster, with slightly other pixels");
}

void AddDevice(CLI::App& command, DeviceArguments& device) {
  const Flags flags(command, "Devices");
  flags.Add(
      "--devices", "LIST", device.devices,
      "auto (default: every GPU, or else the CPU), cpu, cuda, or a list such as cuda:0,cuda:1");
  flags.Count("--threads", device.threads, 1024, "CPU threads. Default: all usable cores");
  flags.Count("--batch-size", device.batch_size, int64_t{65536},
              "The most rows that a device takes at once");
  flags.Add("--precision", absl::StrJoin(kPrecisionNames, "|").c_str(), device.precision,
            "Of the arithmetic. f16 and tf32 are for GPUs. Default: f32");
}

void AddTable(CLI::App& command, TableArguments& table) {
  const Flags flags(command, "Tables (.csv, .tsv, .jsonl, .parquet)");
  flags.Add("--column", "NAME", table.column, "The column of paths, encoded images or texts");
  flags.Add("--box", "L,T,R,B", table.box,
            "Four columns with the left, top, right and bottom of a crop, in pixels");
}

void AddExtract(CLI::App& command, ExtractArguments& extract) {
  const Flags output(command, "Output");
  output.Add("-o,--output", "DIR", extract.output, "The result folder (required)")->required();
  output.Add("--format", "npy|safetensors|parquet", extract.format, "Default: npy");
  output.Add("--output-dtype", "f32|f16", extract.output_dtype, "Default: f32");
  AddExtractor(command, extract.extractor);
  command
      .add_option(
          "INPUT", extract.inputs,
          "Images, folders, .txt lists of paths, .tar archives or tables. For a model of texts: "
          ".txt files with one on each line, tables or .tar archives. Or .npy arrays of "
          "ready tensors, as NAME=FILE.npy for a model with several inputs")
      ->required()
      ->option_text("...");
  const Flags images(command, "Inputs");
  images.Add("--exif", "apply|ignore", extract.exif, kExifHelp);
  images.Add("--member", "ENDING", extract.member, kMemberHelp);
  images.Count("--max-pixels", extract.max_pixels, int64_t{1'000'000'000'000},
               "Skip larger images. Default: 250000000");
  images.Add("--on-error", "skip|fail", extract.on_error, "For an unreadable input. Default: skip");
  AddTable(command, extract.table);
  AddDevice(command, extract.device);
  const Flags job(command, "Job");
  job.Add("--shard", "K/N|auto", extract.shard,
          "Do part K (from 0) of N. auto reads mpirun's, srun's or torchrun's rank");
  job.Add("--min-cosine", "C", extract.min_cosine,
          "Stop if a reduced precision takes a first row's cosine to f32 below C. Default: 0.98")
      ->check(CLI::Range(0.0, 1.0));
  job.Switch("--dry-run", extract.dry_run,
             "Show the taps, memory and disk space, and write nothing");
  job.Switch("--overwrite", extract.overwrite, "Replace the result that is in DIR");
  job.Switch("--prune", extract.prune, "Drop the rows of inputs that have vanished");
  job.Switch("-q,--quiet", extract.quiet, "Print only warnings and errors");
  command.footer(std::string(kTapFooter) + kExtractFooter);
}

void AddNodes(CLI::App& command, NodesArguments& nodes) {
  AddModel(command, nodes.model);
  command
      .add_option("PATTERN", nodes.pattern,
                  "A node, a scope or an @ name, with * within a component")
      ->option_text(" ");
  Flags(command, "Output").Switch("--json", nodes.json, "Print JSON");
  command.footer("Example:\n  layertap nodes timm/resnet50.a1_in1k 'layer4.*.conv1'");
}

void AddExport(CLI::App& command, ExportArguments& save) {
  const Flags output(command, "Output");
  output.Add("-o,--output", "FILE.ltap", save.output, "The file to write (required)")->required();
  output.Switch("-q,--quiet", save.quiet, "Print only errors");
  AddExtractor(command, save.extractor);
  command.footer(
      std::string(kTapFooter) +
      "\nExample:\n  layertap export timm/resnet50.a1_in1k -t mid=layer3:mean -o mid.ltap");
}

void AddBench(CLI::App& command, BenchArguments& bench) {
  AddExtractor(command, bench.extractor);
  AddDevice(command, bench.device);
  const Flags flags(command, "Benchmark");
  flags.Add("--seconds", "S", bench.seconds, "How long to run. Default: 3")
      ->check(CLI::Range(0.0, 3600.0));
  flags.Switch("--profile", bench.profile, "Also time each kernel, on one core of the CPU");
  flags.Switch("--json", bench.json, "Print JSON");
  command.footer(std::string(kTapFooter) +
                 "\nEach run takes --batch-size rows of made-up input, 16 by default.\n"
                 "\nExample:\n  layertap bench timm/resnet50.a1_in1k -t layer4:mean --profile");
}

void AddDraw(CLI::App& command, DrawArguments& draw) {
  const Flags output(command, "Output");
  output
      .Add("-o,--output", "FILE.svg|FILE.dot", draw.output,
           "The file to write (required). An SVG needs Graphviz")
      ->required();
  output.Count("--depth", draw.depth, 64,
               "How many levels of scopes to show. Default: as many as stay readable");
  output.Add("--expand", "SCOPE", draw.expand, "Show every node of this scope; may be repeated")
      ->allow_extra_args(false);
  output.Switch("-q,--quiet", draw.quiet, "Print only warnings and errors");
  AddModel(command, draw.model);
  AddTaps(
      command, draw.taps, draw.roles,
      "What to mark; may be repeated. What no tap needs is dimmed. Default: the model's outputs");
  command.footer(std::string(kTapFooter) +
                 "\nExample:\n  layertap draw timm/resnet50.a1_in1k -t layer3:mean --expand "
                 "layer1.0 -o graph.svg");
}

void AddView(CLI::App& command, ViewArguments& view) {
  const Flags output(command, "Output");
  output.Add("-o,--output", "FILE.html", view.output, "The page to write (required)")->required();
  output.Switch("-q,--quiet", view.quiet, "Print only warnings and errors");
  AddExtractor(command, view.extractor,
               "What to show; may be repeated. Default: the last block, its attention and "
               "@embedding, or the taps saved in an .ltap");
  command.add_option("INPUT", view.inputs, "Photos or texts, as for extract")
      ->required()
      ->option_text("...");
  const Flags images(command, "Inputs");
  images.Add("--exif", "apply|ignore", view.exif, kExifHelp);
  images.Add("--member", "ENDING", view.member, kMemberHelp);
  AddTable(command, view.table);
  AddDevice(command, view.device);
  command.footer(
      std::string(kTapFooter) +
      "\nA map or a grid of tokens is shown as its principal components and its strength,"
      "\nattention as the class token's, and a vector as each photo's nearest neighbours.\n"
      "\nExample:\n  layertap view facebook/dinov2-small photos -o features.html");
}

// CLI11 would read a folder named "[2024]" as a list. A closing zero byte, which no argument can
// hold, hides the bracket until the value is stored.
void ParseLiterally(CLI::App& app, int argc, const char* const* argv) {
  for (CLI::App* command : app.get_subcommands({})) {
    for (CLI::Option* option : command->get_options()) {
      option->transform([](const std::string& value) { return value.substr(0, value.find('\0')); });
    }
  }
  std::vector<std::string> reversed;
  for (int i = argc - 1; i > 0; --i) {
    if (reversed.emplace_back(argv[i]).ends_with(']')) reversed.back() += '\0';
  }
  app.parse(reversed);
}

Exit ReportBadUsage(const CLI::App& app, std::string message) {
  std::string command = "layertap";
  for (const CLI::App* chosen : app.get_subcommands()) command += " " + chosen->get_name();
  if (app.get_subcommands().empty() && !app.remaining().empty()) {
    std::vector<std::string> names;
    for (const CLI::App* known : app.get_subcommands({})) names.push_back(known->get_name());
    message = "there is no command " + Quote(app.remaining()[0]) +
              SuggestNames(app.remaining()[0], names);
  }
  std::cerr << "layertap: " << Printable(message) << "\nSee `" << command << " --help`.\n";
  return Exit::kBadUsage;
}

}  // namespace

Arguments ParseArguments(int argc, const char* const* argv) {
  CLI::App app("Extracts named intermediate outputs (taps) from neural networks.", "layertap");
  app.set_version_flag("--version", "layertap " + std::string(kVersion));
  app.require_subcommand(1);
  app.get_formatter()->column_width(36);
  app.get_formatter()->right_column_width(62);
  app.get_formatter()->enable_footer_formatting(false);

  Arguments chosen = Exit::kDone;
  const auto add = [&](const char* name, const char* help, auto& arguments, auto declare) {
    declare(*app.add_subcommand(name, help)->callback([&] { chosen = arguments; }), arguments);
  };
  ExtractArguments extract;
  add("extract", "Run a model over images or texts, and save the taps' features", extract,
      AddExtract);
  NodesArguments nodes;
  add("nodes", "List a model's nodes, with their shapes, parameters and FLOPs", nodes, AddNodes);
  ExportArguments save;
  add("export", "Save the taps' graph, weights and preprocessing as one file", save, AddExport);
  BenchArguments bench;
  add("bench", "Measure how many inputs a second the taps take", bench, AddBench);
  DrawArguments draw;
  add("draw", "Draw a model's graph, with its taps and what they prune", draw, AddDraw);
  ViewArguments view;
  add("view", "Show the features of some photos or texts on one web page", view, AddView);
  DoctorArguments doctor;
  add("doctor", "List devices and libraries, and check each GPU against the CPU", doctor,
      [](CLI::App&, DoctorArguments&) {});
  app.footer("`layertap COMMAND --help` says more. Exit status: 0 done, 1 failed, 2 bad usage.");

  if (argc < 2) {
    std::cerr << app.help();
    return Exit::kBadUsage;
  }
  try {
    ParseLiterally(app, argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return Exit::kDone;
  } catch (const CLI::ParseError& error) {
    return ReportBadUsage(app, error.what());
  }
  return chosen;
}

}  // namespace layertap::cli
