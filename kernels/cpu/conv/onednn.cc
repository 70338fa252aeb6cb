// Convolutions through oneDNN.
//
// oneDNN chooses its blocking, and with it the order of its sums, from the batch size and the
// number of threads. So it is always told of one image and kShares threads, and the real threads
// take those shares in any order.
#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <unordered_map>

#include "layertap/core/memory.h"
#include "layertap/kernels/cpu/conv/conv.h"

namespace layertap::cpu {
namespace {

using dnnl::memory;

constexpr int kShares = 8;
constexpr auto kFloat = memory::data_type::f32;

class Shares final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit Shares(Context context) : context_(context) {}

  int get_num_threads() const override { return kShares; }
  bool get_in_parallel() const override { return in_parallel_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& body) override {
    in_parallel_ = true;
    context_.ForEach(count, [&](int64_t share, int) { body(static_cast<int>(share), count); });
    in_parallel_ = false;
  }

 private:
  Context context_;
  bool in_parallel_ = false;
};

// oneDNN reports errors by throwing.
template <typename Body>
absl::Status Guarded(Body body) {
  try {
    dnnl_threadpool_interop_set_max_concurrency(kShares);
    body();
    return absl::OkStatus();
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) return OutOfMemory();
    return Internal("oneDNN failed: ", error.what());
  }
}

// For a body that makes a primitive. oneDNN's code generator crashes when it gets no memory.
template <typename Body>
absl::Status GuardedWithRoom(Body body) {
  return HasRoomFor(16 << 20) ? Guarded(body) : OutOfMemory();
}

memory::desc OneImage(const Shape& shape) {
  return {{1, shape[3], shape[1], shape[2]}, kFloat, memory::format_tag::nhwc};
}

class Convolution {
 public:
  Convolution(const op::Conv& op, const KernelSpec& spec, Context context)
      : epilogue_(op.epilogue),
        images_(spec.result.shape[0]),
        simd_(context.simd),
        shares_(context) {
    const Shape& weight = spec.operands[1].shape;
    const memory::dims grouped = {op.groups, weight[0] / op.groups, weight[1], weight[2],
                                  weight[3]};
    plain_weight_ = {grouped, kFloat, memory::format_tag::goihw};
    const memory::desc out = OneImage(spec.result.shape);
    const bool has_bias = epilogue_.HasBias(spec.operands.size());
    const memory::desc bias =
        has_bias ? memory::desc({weight[0]}, kFloat, memory::format_tag::a) : memory::desc();
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
    description_ = {engine_,
                    dnnl::prop_kind::forward_inference,
                    dnnl::algorithm::convolution_direct,
                    OneImage(spec.operands[0].shape),
                    {grouped, kFloat, memory::format_tag::any},
                    bias,
                    out,
                    op.stride,
                    {op.dilation[0] - 1, op.dilation[1] - 1},
                    {op.pad[0], op.pad[1]},
                    {op.pad[2], op.pad[3]},
                    attributes};
    primitive_ = dnnl::convolution_forward(description_);
    stream_ = dnnl::threadpool_interop::make_stream(engine_, &shares_);
    const auto declare = [&](int role, const memory::desc& layout) {
      arguments_[role] = memory(layout, engine_, DNNL_MEMORY_NONE);
    };
    declare(DNNL_ARG_SRC, description_.src_desc());
    declare(DNNL_ARG_WEIGHTS, description_.weights_desc());
    declare(DNNL_ARG_DST, out);
    declare(DNNL_ARG_SCRATCHPAD, description_.scratchpad_desc());
    if (has_bias) declare(DNNL_ARG_BIAS, bias);
  }

  int64_t scratch_words() const { return CeilDiv(description_.scratchpad_desc().get_size(), 4); }

  Packing WeightPacking() const {
    memory::desc packed = description_.weights_desc();
    const std::vector<uint8_t> blob = packed.get_blob();
    return {absl::StrCat("onednn/", std::string(blob.begin(), blob.end())),
            static_cast<int64_t>(packed.get_size()),
            [engine = engine_, plain = plain_weight_, packed](const float* from, std::byte* to) {
              return GuardedWithRoom([&] {
                memory source(plain, engine, const_cast<float*>(from));
                memory target(packed, engine, to);
                dnnl::reorder(source, target).execute(dnnl::stream(engine), source, target);
              });
            }};
  }

  void Run(const KernelArgs& args) {
    const size_t in_floats = description_.src_desc().get_size() / 4;
    const auto out_floats = static_cast<int64_t>(description_.dst_desc().get_size() / 4);
    Bind(DNNL_ARG_WEIGHTS, args.operands[1]);
    Bind(DNNL_ARG_SCRATCHPAD, args.scratch);
    if (arguments_.contains(DNNL_ARG_BIAS)) Bind(DNNL_ARG_BIAS, args.operands[2]);
    for (int64_t image = 0; image < images_; ++image) {
      float* out = Out(args) + image * out_floats;
      Bind(DNNL_ARG_SRC, In(args, 0) + image * in_floats);
      Bind(DNNL_ARG_DST, out);
      primitive_.execute(stream_, arguments_);
      // These are not oneDNN's post-ops, because its ReLU turns NaN into 0.
      if (epilogue_.residual) {
        const float* residual = Residual(epilogue_, args) + image * out_floats;
        simd_.binary(BinaryKind::kAdd, out, 1, residual, 1, out, out_floats);
      }
      if (epilogue_.activation) {
        simd_.unary(*epilogue_.activation, out, out, out_floats, 1, out_floats);
      }
    }
  }

 private:
  void Bind(int role, const void* data) {
    arguments_[role].set_data_handle(const_cast<void*>(data));
  }

  op::Epilogue epilogue_;
  int64_t images_;
  const Simd& simd_;
  Shares shares_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  memory::desc plain_weight_;
  dnnl::convolution_forward::primitive_desc description_;
  dnnl::convolution_forward primitive_;
  dnnl::stream stream_;
  std::unordered_map<int, memory> arguments_;
};

}  // namespace

absl::StatusOr<CpuKernel> MakeOneDnnConv(const op::Conv& op, const KernelSpec& spec,
                                         Context context) {
  CpuKernel kernel;
  LAYERTAP_RETURN_IF_ERROR(GuardedWithRoom([&] {
    const auto convolution = std::make_shared<Convolution>(op, spec, context);
    kernel = {[=](const KernelArgs& args) { return Guarded([&] { convolution->Run(args); }); },
              convolution->scratch_words(), convolution->WeightPacking()};
  }));
  return kernel;
}

}  // namespace layertap::cpu
