// One head at a time, and in it a block of queries at a time, so that the scores stay in cache.
#include <array>

#include "layertap/kernels/cpu/gemm/gemm.h"
#include "layertap/kernels/cpu/method.h"
#include "layertap/kernels/geometry.h"

namespace layertap::cpu {
namespace {

constexpr int64_t kQueryBlock = 8 * kTileRows;
// Where queries see only some keys, those are packed in chunks, so that a block can skip the rest.
constexpr int64_t kKeyChunk = 2 * kMaxPanelColumns;

class Attender {
 public:
  Attender(const op::Attention& op, const KernelSpec& spec, const Context& context)
      : op_(op),
        simd_(context.simd),
        format_(ChooseMethod(spec, context).format),
        queries_(spec.result.shape[1]),
        keys_(spec.operands[1].shape[1]),
        size_(spec.result.shape[2] / op.heads),
        group_(spec.result.shape[2] / spec.operands[1].shape[2]),
        chunk_(op.HidesKeys() ? std::min(kKeyChunk, keys_) : keys_),
        key_words_(RoundUp(KeyLayout(0).words(), kAlignedWords)),
        chunk_words_(key_words_ + RoundUp(ValueLayout(0).words(), kAlignedWords)),
        score_stride_(BlockStride(keys_)) {
    for (size_t i = 0; i < pitches_.size(); ++i) {
      pitches_[i] = std::max(spec.operands[i].pitch, spec.operands[i].shape[2]);
    }
    if (spec.operands.size() < 4) return;
    bias_rows_ = spec.operands[3].shape[0];
    bias_strides_ = BroadcastStrides(spec.operands[3].shape, spec.operands[3].shape);
  }

  int64_t scratch_words() const {
    return packed_words() + kQueryBlock * score_stride_ + kGemmScratchWords;
  }

  void Run(const KernelArgs& args, int64_t row, int64_t head, Word* packed) const {
    float* scores = AsFloats(packed + packed_words());
    Word* scratch = AsWords(scores + kQueryBlock * score_stride_);
    const auto at = [&](int operand, int64_t tokens, int64_t token, int64_t own_head) {
      return In(args, operand) + (row * tokens + token) * pitches_[operand] + own_head * size_;
    };
    const auto chunk_at = [&](int64_t key) { return packed + key / chunk_ * chunk_words_; };
    for (int64_t key = 0; key < keys_; key += chunk_) {
      KeyLayout(key).Pack(at(1, keys_, key, head / group_), 1, pitches_[1], chunk_at(key));
      ValueLayout(key).Pack(at(2, keys_, key, head / group_), pitches_[2], 1,
                            chunk_at(key) + key_words_);
    }
    const int64_t width = op_.heads * size_;
    const int64_t blocks = CeilDiv(queries_, kQueryBlock);
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t first = queries_ * block / blocks;
      const int64_t count = queries_ * (block + 1) / blocks - first;
      const int64_t begin = op_.Visible(first, queries_, keys_).begin / chunk_ * chunk_;
      const int64_t end =
          std::min(keys_, RoundUp(op_.Visible(first + count - 1, queries_, keys_).end, chunk_));
      for (int64_t key = begin; key < end; key += chunk_) {
        Gemm{KeyLayout(key), count, chunk_at(key), scores + key, score_stride_}.Run(
            PlainRows{AsWords(at(0, queries_, first, head)), pitches_[0]}, scratch);
      }
      for (int64_t i = 0; i < count; ++i) {
        Weigh(BiasOf(args, row, head, first + i), first + i, {begin, end},
              scores + i * score_stride_);
      }
      float* out = Out(args) + (row * queries_ + first) * width + head * size_;
      for (int64_t key = begin; key < end; key += chunk_) {
        const float* earlier = key > begin ? out : nullptr;
        Gemm{ValueLayout(key), count, chunk_at(key) + key_words_, out, width, nullptr, earlier}.Run(
            PlainRows{AsWords(scores + key), score_stride_}, scratch);
      }
    }
  }

 private:
  int64_t packed_words() const { return CeilDiv(keys_, chunk_) * chunk_words_; }
  // Of the chunk that starts at `key`.
  GemmLayout KeyLayout(int64_t key) const {
    return {simd_, format_, size_, std::min(chunk_, keys_ - key)};
  }
  GemmLayout ValueLayout(int64_t key) const {
    return {simd_, format_, std::min(chunk_, keys_ - key), size_};
  }

  const float* BiasOf(const KernelArgs& args, int64_t row, int64_t head, int64_t query) const {
    if (bias_rows_ == 0) return nullptr;
    return In(args, 3) + row % bias_rows_ * bias_strides_[0] + head * bias_strides_[1] +
           query * bias_strides_[2];
  }

  // Turns the `scored` part of a query's line into its weights.
  void Weigh(const float* bias, int64_t query, op::Attention::Keys scored, float* line) const {
    const auto [begin, end] = op_.Visible(query, queries_, keys_);
    float* seen = line + begin;
    if (bias != nullptr) {
      simd_.binary(BinaryKind::kMul, seen, 1, &op_.scale, 0, seen, end - begin);
      simd_.binary(BinaryKind::kAdd, seen, 1, bias + begin, 1, seen, end - begin);
    }
    simd_.softmax(seen, bias != nullptr ? 1 : op_.scale, seen, end - begin);
    std::fill(line + scored.begin, seen, 0.0F);
    std::fill(line + end, line + scored.end, 0.0F);
  }

  const op::Attention op_;
  const Simd& simd_;
  const NumberFormat& format_;
  const int64_t queries_, keys_;
  // Of a head, and the heads that share their keys.
  const int64_t size_, group_;
  const int64_t chunk_;
  // A packed chunk has its keys, and then its values.
  const int64_t key_words_, chunk_words_;
  const int64_t score_stride_;
  std::array<int64_t, 3> pitches_{};
  // 0 without a bias.
  int64_t bias_rows_ = 0;
  Shape bias_strides_;
};

}  // namespace

CpuKernel Make(const op::Attention& op, const KernelSpec& spec, Context context) {
  const Attender attender(op, spec, context);
  const int64_t own_words = attender.scratch_words();
  const auto run = [=, rows = spec.result.shape[0]](const KernelArgs& args) {
    context.ForEach(rows * op.heads, [&](int64_t task, int thread) {
      attender.Run(args, task / op.heads, task % op.heads, Scratch(args) + thread * own_words);
    });
  };
  return KernelOf(run, context.max_threads() * own_words);
}

}  // namespace layertap::cpu
