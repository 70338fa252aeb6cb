// ONNX's Attention and RotaryEmbedding. Attention is written in the parts that Recognise joins.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "layertap/models/onnx/ops/pieces.h"

namespace layertap::onnx {
namespace {

enum AttentionInput { kQueries, kKeys, kValues, kAttentionMask, kPastKeys, kPastValues, kLengths };

// [batch, heads, tokens, size], from that or from [batch, tokens, channels].
Value InHeads(Call& c, const Value& x, std::string_view count) {
  const int64_t heads = c.Int(count, 0);
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || heads < 1)
    return c.Invalid(absl::StrCat("it takes four axes, or three and ", count));
  return Transpose(Reshape(x, {x.size(0), x.size(1), heads, -1}), {0, 2, 1, 3});
}

// The reverse of InHeads, for a value that had `rank` axes.
Value FromHeads(const Value& x, int64_t rank) {
  return rank == 4 ? x : JoinFrom(Transpose(x, {0, 2, 1, 3}), 2);
}

// Each head of keys or values serves several neighbouring heads of queries.
Value ForEachHead(const Value& x, int64_t heads) {
  if (x.size(1) == heads) return x;
  const Value groups = Unsqueeze(x, {2});
  const int64_t each = heads / std::max<int64_t>(x.size(1), 1);
  return Reshape(Broadcast(groups, Resized(groups, 2, each)), Resized(x, 1, heads));
}

Value Hiding(const Value& hidden) { return Mask(DraftOf(hidden).Scalar(-INFINITY), hidden); }

// What is added to the scores of `queries` and `keys` tokens, of which `past` came before.
std::optional<Value> Bias(Call& c, int64_t queries, int64_t keys, int64_t past) {
  std::optional<Value> bias;
  const auto add = [&](const Value& more) { bias = bias ? *bias + more : more; };
  if (c.Has(kAttentionMask)) {
    const Value mask = c.In(kAttentionMask);
    add(TermOf(mask).dtype == DType::kBool ? Hiding(Not(mask)) : AsFloats(mask));
    if (c.opset >= 24 && mask.size(-1) < keys)
      bias = Pad(*bias, -1, {.after = keys - mask.size(-1), .value = -INFINITY});
  }
  const bool is_causal = c.Int("is_causal", 0) != 0;
  if (is_causal) {
    const Value last = Along(Counting(c.draft, queries) + past, 0, 2);
    add(Hiding(Less(last, Counting(c.draft, keys))));
  }
  if (c.Has(kLengths)) {
    // Runtimes disagree on where the diagonal then lies.
    if (is_causal) c.Unsupported("is_causal with nonpad_kv_seqlen");
    add(Hiding(Not(Less(Counting(c.draft, keys), Along(c.In(kLengths), 0, 4)))));
  }
  return bias;
}

Value AttentionOp(Call& c) {
  c.Ignore({"softmax_precision"});
  const Value q = InHeads(c, c.In(kQueries), "q_num_heads");
  Value k = InHeads(c, c.In(kKeys), "kv_num_heads");
  Value v = InHeads(c, c.In(kValues), "kv_num_heads");
  if (c.Has(kPastKeys)) k = Concat({c.In(kPastKeys), k}, 2);
  if (c.Has(kPastValues)) v = Concat({c.In(kPastValues), v}, 2);
  const int64_t heads = q.size(1);
  const int64_t past = c.Has(kPastKeys) ? c.In(kPastKeys).size(2) : 0;

  const float scale = c.Float("scale", static_cast<float>(1 / std::sqrt(q.size(3))));
  const Value scores = MatMul(q, Transpose(ForEachHead(k, heads), {0, 1, 3, 2})) * scale;
  const float cap = c.Float("softcap", 0);
  Value logits = cap > 0 ? Tanh(scores / cap) * cap : scores;
  // As in PyTorch, a query that sees no key gives 0. Its bias is cleared, so that it has no NaN.
  std::optional<Value> sees;
  if (std::optional<Value> bias = Bias(c, q.size(2), k.size(2), past)) {
    // Runtimes disagree on whether the bias is capped too.
    if (cap > 0) return c.Unsupported("softcap with a mask");
    sees = Not(Equal(AddReduce(op::Reduce::Kind::kMax, *bias, {-1}), -INFINITY));
    if (TermOf(*sees).known() && std::ranges::count(ReadNumbers(*sees), 0) == 0) sees.reset();
    logits = scores + (sees ? Mask(*bias, *sees) : *bias);
    if (c.ok() && logits.dims() != scores.dims()) return c.Invalid("its mask does not fit");
  }
  const auto seen = [&](const Value& x) { return sees ? Mask(x, *sees) : x; };
  const Value weights = Softmax(logits, -1);
  const Value mixed = seen(MatMul(weights, ForEachHead(v, heads)));

  std::vector results = {FromHeads(mixed, c.In(kQueries).rank()), k, v};
  // The other modes lie between the bias and the cap, and are left out as unsupported outputs.
  const int64_t mode = c.Int("qk_matmul_output_mode", 0);
  if (c.output_count() > 3 && mode == 0 && cap <= 0) results.push_back(scores);
  if (c.output_count() > 3 && mode == 3) results.push_back(seen(weights));
  return c.Results(results);
}

Value RotaryEmbedding(Call& c) {
  Value x = InHeads(c, c.In(0), "num_heads");
  const int64_t given = c.Int("rotary_embedding_dim", 0);
  const int64_t width = given != 0 ? given : x.size(3);
  const int64_t half = width / 2;
  if (width < 2 || width % 2 != 0) return c.Invalid("it turns an even number of channels");
  // Each is [batch, 1, tokens, half].
  const auto table = [&](size_t input) {
    const Value rows = c.Has(3) ? LookUp(c.In(input), 0, c.In(3)) : c.In(input);
    if (rows.rank() != 3) return c.Invalid("its tables do not fit its positions");
    return Unsqueeze(Slice(rows, -1, 0, half), {1});
  };
  const Value cosines = table(1);
  const Value sines = table(2);

  // A pair's two channels lie side by side, or half of the width apart.
  const bool interleaved = c.Int("interleaved", 0) != 0;
  const int64_t axis = interleaved ? 4 : 3;
  Dims dims = Resized(x, 3, half);
  if (!c.ok()) return x;
  dims.insert(dims.begin() + axis, 2);
  const Value pairs = Reshape(Slice(x, 3, 0, width), dims);
  const Value real = Select(pairs, axis, 0);
  const Value imaginary = Select(pairs, axis, 1);
  const Value turned = Concat({Unsqueeze(real * cosines - imaginary * sines, {axis}),
                               Unsqueeze(real * sines + imaginary * cosines, {axis})},
                              axis);
  const Value y = Concat({Reshape(turned, Resized(x, 3, width)), Slice(x, 3, width, x.size(3))}, 3);
  return FromHeads(y, c.In(0).rank());
}

constexpr OpRule kAttentionTable[] = {{"Attention", AttentionOp},
                                      {"RotaryEmbedding", RotaryEmbedding}};

}  // namespace

std::span<const OpRule> AttentionOps() { return kAttentionTable; }

}  // namespace layertap::onnx
