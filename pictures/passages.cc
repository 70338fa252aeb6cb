#include "layertap/pictures/passages.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/text/tokenizer.h"
#include "layertap/extract/roles.h"
#include "layertap/graph/graph.h"
#include "layertap/pictures/analysis.h"
#include "layertap/pictures/inputs.h"
#include "layertap/stream/columns.h"
#include "layertap/stream/in_memory.h"

namespace layertap::pictures {
namespace {

using TextKind = Passages::Tap::Kind;

constexpr std::string_view kRemedy = "fewer texts, fewer taps, or a smaller options.max_tokens";
// Attention is far larger than what is kept of it, so texts run in groups of this many values.
constexpr int64_t kValuesAtOnce = int64_t{1} << 22;

// A tap, and how many values its output has for each text, token or pair of tokens.
struct Output {
  int64_t ValuesFor(int64_t tokens) const {
    return values * (kind == TextKind::kVector   ? 1
                     : kind == TextKind::kTokens ? tokens
                                                 : tokens * tokens);
  }

  std::string name;
  TextKind kind = TextKind::kVector;
  int64_t values = 0;
};

absl::StatusOr<Output> DescribeOutput(const Model& model, size_t index, const Column& column,
                                      bool sizes_vary) {
  const Graph& graph = model.graph();
  const NodeId node = graph.outputs[index].node;
  const int64_t tokens = model.inputs()[0].type.dims[1].size;
  const Shape shape = Resolve(graph.nodes[node].type.dims, 1);
  const int64_t varying = std::ranges::count(column.shape, kVaries);
  const auto has_tokens = [&](size_t axis) {
    return axis < shape.size() && shape[axis] == tokens &&
           (sizes_vary ? column.shape[axis - 1] == kVaries : shape.size() > 2);
  };
  if (shape.size() == 4 && has_tokens(2) && has_tokens(3) && IsAttention(graph, node))
    return Output{column.name, TextKind::kAttention, shape[1]};
  if (has_tokens(1) && varying <= 1)
    return Output{column.name, TextKind::kTokens, ElementCount(shape) / tokens};
  if (varying == 0 && std::ranges::max(shape) == ElementCount(shape))
    return Output{column.name, TextKind::kVector, ElementCount(shape)};
  return InvalidArgument("cannot show the tap ", Quote(column.name), ": a text's part of it is ",
                         ShapeText(column.shape),
                         ", which is not a vector, a vector for each token, or attention");
}

absl::StatusOr<std::vector<Output>> DescribeOutputs(const Model& model, const Recipes& recipes) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Column> columns, ColumnsOf(model, recipes));
  std::vector<Output> outputs(model.outputs().size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(outputs[i],
                              DescribeOutput(model, i, columns[i], SizesVary(model, recipes)));
  }
  return outputs;
}

absl::StatusOr<Passages::Text> Tokenize(const Reader::Fetch& fetch, const Recipe& recipe) {
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Content> contents, fetch());
  LAYERTAP_ASSIGN_OR_RETURN(const PreparedItem item,
                            recipe.PrepareAtOwnSize(contents[0], /*with_own_columns=*/true));
  Passages::Text text = {.content = std::string(BytesOf(contents[0])), .cut = item.size.cut};
  const std::span<const int32_t> ids = item.own.Find(kTokenIds)->values<int32_t>();
  const std::span<const int32_t> spans = item.own.Find(kTokenSpans)->values<int32_t>();
  text.tokens.reserve(ids.size());
  for (size_t i = 0; i < ids.size(); ++i)
    text.tokens.push_back({.id = ids[i], .start = spans[2 * i], .end = spans[2 * i + 1]});
  return text;
}

absl::Status ReadTexts(const Model& model, const Recipe& recipe, const ViewOptions& options,
                       Passages& passages) {
  LAYERTAP_ASSIGN_OR_RETURN(const ListedInputs inputs, ListInputs(model, options));
  passages.skipped = inputs.skipped;
  ListReader reader(inputs.items, inputs.positions, model.inputs());
  int64_t bytes = 0;
  for (int64_t i = 0; i < reader.size(); ++i) {
    if (options.stop.stop_requested()) return absl::CancelledError("the page was not finished");
    std::string path = inputs.items.ShownPath(inputs.items[inputs.positions[i]]);
    absl::StatusOr<Passages::Text> text = Tokenize(reader.Start(i), recipe);
    if (!text.ok()) {
      passages.skipped.emplace_back(std::move(path), options.respell(text.status().message()));
      continue;
    }
    bytes += std::ssize(text->content);
    LAYERTAP_RETURN_IF_ERROR(
        CheckAmount(bytes, kMaxPassageBytes, "bytes of text or more", "fewer or shorter texts"));
    text->path = std::move(path);
    passages.starts.push_back(passages.starts.back() + std::ssize(text->tokens));
    passages.texts.push_back(*std::move(text));
  }
  return passages.texts.empty() ? NoneWasRead("text", passages.skipped) : absl::OkStatus();
}

absl::Status SpellTokens(const Model& model, Passages& passages) {
  LAYERTAP_ASSIGN_OR_RETURN(const Tokenizer tokenizer,
                            Tokenizer::Shared(model.text_preprocessing()->tokenizer));
  std::map<int32_t, std::string> spellings;
  for (Passages::Text& text : passages.texts) {
    for (Token& token : text.tokens) {
      const auto [known, is_new] = spellings.try_emplace(token.id);
      if (is_new) known->second = tokenizer.TokenOf(token.id);
      token.spelling = known->second;
    }
  }
  return absl::OkStatus();
}

int64_t ValuesOf(const Passages::Text& text, const std::vector<Output>& outputs) {
  int64_t values = 0;
  for (const Output& output : outputs) values += output.ValuesFor(std::ssize(text.tokens));
  return values;
}

// Checks the limits, and adds the taps with room for their values.
absl::Status AddTaps(const std::vector<Output>& outputs, Passages& passages) {
  const int64_t tokens = passages.starts.back();
  const auto rows_of = [&](TextKind kind) {
    return kind == TextKind::kVector ? std::ssize(passages.texts) : tokens;
  };
  int64_t kept = 0;
  int64_t lines = 1;
  for (const auto& [name, kind, values] : outputs) {
    passages.taps.push_back({name, kind, kind == TextKind::kAttention ? 1 : values});
    kept += rows_of(kind) * passages.taps.back().channels;
    lines += kind == TextKind::kTokens ? 2 : kind == TextKind::kAttention ? 1 : 0;
  }
  LAYERTAP_RETURN_IF_ERROR(CheckAmount(kept, kMaxValues, "feature values", kRemedy));
  LAYERTAP_RETURN_IF_ERROR(CheckAmount(lines * tokens, kMaxShownTokens, "tokens", kRemedy));
  for (const Passages::Text& text : passages.texts) {
    LAYERTAP_RETURN_IF_ERROR(
        CheckAmount(ValuesOf(text, outputs), kMaxValues, "feature values for " + Quote(text.path),
                    "taps without attention, or a smaller options.max_tokens"));
  }
  for (Passages::Tap& tap : passages.taps) tap.values.reserve(rows_of(tap.kind) * tap.channels);
  return absl::OkStatus();
}

absl::Status KeepRows(const MemoryFeatures& features, std::span<const Passages::Text> texts,
                      Passages::Tap& tap) {
  const Tensor* fixed = features.features.Find(tap.name);
  for (int64_t row = 0; row < std::ssize(texts); ++row) {
    LAYERTAP_ASSIGN_OR_RETURN(
        const Tensor own,
        fixed != nullptr ? fixed->Rows(row, row + 1) : features.ragged.at(tap.name)[row]);
    std::vector<float> values = own.ToFloats();
    LAYERTAP_RETURN_IF_ERROR(CheckValues(values, tap.name, texts[row].path));
    if (tap.kind == TextKind::kAttention) values = MeanRow(values, std::ssize(texts[row].tokens));
    tap.values.insert(tap.values.end(), values.begin(), values.end());
  }
  return absl::OkStatus();
}

absl::Status Compute(const FeatureStream& stream, const std::vector<Output>& outputs,
                     const ViewOptions& options, Passages& passages) {
  const std::span<const Passages::Text> texts = passages.texts;
  for (size_t done = 0; done < texts.size();) {
    options.on_progress(done, texts.size());
    std::vector<std::string_view> group;
    for (int64_t values = 0; values < kValuesAtOnce && done + group.size() < texts.size();) {
      const Passages::Text& text = texts[done + group.size()];
      values += ValuesOf(text, outputs);
      group.emplace_back(text.content);
    }
    LAYERTAP_ASSIGN_OR_RETURN(
        const MemoryFeatures features,
        RunOnTexts(stream, group,
                   {.first_number = static_cast<int64_t>(done), .stop = options.stop}));
    for (Passages::Tap& tap : passages.taps)
      LAYERTAP_RETURN_IF_ERROR(KeepRows(features, texts.subspan(done, group.size()), tap));
    done += group.size();
  }
  options.on_progress(texts.size(), texts.size());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Passages> MakePassages(const Model& extractor, const ViewOptions& options) {
  const Recipes recipes = {MakeRecipe(*extractor.text_preprocessing(), {})};
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<Output> outputs, DescribeOutputs(extractor, recipes));
  // What would fail for every text must not pass for a fault of each.
  LAYERTAP_RETURN_IF_ERROR(recipes[0]->Adapt(extractor).status());
  Passages passages;
  LAYERTAP_RETURN_IF_ERROR(ReadTexts(extractor, *recipes[0], options, passages));
  LAYERTAP_RETURN_IF_ERROR(AddTaps(outputs, passages));
  LAYERTAP_RETURN_IF_ERROR(SpellTokens(extractor, passages));
  LAYERTAP_ASSIGN_OR_RETURN(const FeatureStream stream,
                            FeatureStream::Start(extractor, recipes, options.executor));
  for (const std::string& note : stream.executor().notes()) options.on_message(note);
  LAYERTAP_RETURN_IF_ERROR(Compute(stream, outputs, options, passages));
  return passages;
}

}  // namespace layertap::pictures
